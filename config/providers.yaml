# The models that `carrot init` writes for each key that it finds. A tier follows the maker's own positioning.
as_of: 2027-01-02
providers:
  # OpenAI
  - api_key_env: OPENAI_API_KEY
    base_url: https://api.openai.com/v1
    models: {gpt-6-luna: small, gpt-6.1-terra: medium, gpt-6.2-sol: large, gpt-6.3-astra: frontier}
  # Anthropic
  - api_key_env: ANTHROPIC_API_KEY
    base_url: https://api.anthropic.com/v1
    models: {claude-haiku-5-5: small, claude-sonnet-5-6: large, claude-opus-5-6: frontier}
  # Google
  - api_key_env: GEMINI_API_KEY
    base_url: https://generativelanguage.googleapis.com/v1beta/openai
    models: {gemini-3.5-flash-lite: small, gemini-4-hydrogen: large, gemini-4-argon: frontier}
  # DeepSeek
  - api_key_env: DEEPSEEK_API_KEY
    base_url: https://api.deepseek.com/v1
    models: {deepseek-flash: medium, deepseek-v4-pro: large}
  # OpenRouter
  - api_key_env: OPENROUTER_API_KEY
    base_url: https://openrouter.ai/api/v1
    models: {openai/gpt-6-luna: small, openai/gpt-6.1-terra: medium, anthropic/claude-sonnet-5.6: large, anthropic/claude-opus-5.6: frontier}
