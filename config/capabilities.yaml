# What providers and models accept. Every matching rule applies, in order, and the configuration has the last word.
# Compiled from the providers' SDKs and documentation, pydantic-ai's provider notes, LiteLLM's model table and
# the bug reports cited below. None of it was checked against a live provider.
as_of: 2027-01-02

# A provider is recognised by its address, or by a model's `provider` setting.
providers:
  openai: '^https://([a-z]+\.)?api\.openai\.com/'
  azure: '^https://[^/]+\.(openai\.azure\.com|services\.ai\.azure\.com|cognitiveservices\.azure\.com)/'
  anthropic: '^https://api\.anthropic\.com/'
  google: '^https://generativelanguage\.googleapis\.com/'
  deepseek: '^https://api\.deepseek\.com/'
  openrouter: '^https://openrouter\.ai/'
  ollama: '^https?://[^/]+:11434/'
  vllm: null
  llama.cpp: null

# `model` is searched in the lower-case name, without any `maker/` prefix.
# `only_chat` rules apply where the configuration sets `protocols: [chat]`.
rules:
  - model: '^(gpt-[3-9]|o[134]\b|chatgpt)'
    traits: {images: true, files: true, audio: false, max_tool_call_id: 40}
  - model: '^gpt-3\.5|^gpt-4($|-\d)'
    traits: {images: false, files: false, json_schema: false}
  - model: '^gpt-4-turbo|^gpt-4o-2024-05-13'
    traits: {json_schema: false}
  - model: '^o[13]-mini'
    traits: {images: false, files: false}
  - model: '^gpt.*audio'
    traits: {audio: true, images: false, files: false}
  - model: '^(gpt-[34]|chatgpt)'
    traits: {drop_params: [reasoning_effort, verbosity]}
  - model: '^(gpt-[5-9]|o[134]\b)'
    traits: {reasoning: true, limit_field: max_completion_tokens, stop: false}
  - model: '^gpt-[5-9]'
    traits: {max_output_tokens: 128000}
  - model: '^gpt-[6-9]'
    traits: {multiple_choices: false}
  # On Chat Completions, function tools draw a 400 unless the effort is `none` (onyx-dot-app/onyx#15008) ...
  - provider: [openai, azure]
    model: '^gpt-(5\.[4-9]|[6-9])'
    traits: {chat_tools: without_reasoning}
  # ... which Astra refuses (bolna-ai/bolna#1019) and 6.1 and later are not known to take.
  - provider: [openai, azure]
    model: '^gpt-6(-astra|\.\d)'
    traits: {chat_tools: false}
  - provider: [openai, azure]
    traits: {protocols: [chat, responses], developer_role: true, max_tool_call_id: 40}

  - model: '^claude'
    traits: {images: true, audio: false, multiple_choices: false}
  - provider: [anthropic]
    traits: {protocols: [messages], files: true}
  # Its compatibility endpoint ignores response_format without saying so.
  - provider: [anthropic]
    only_chat: true
    traits: {json_schema: false, json_mode: false, files: false}
  - provider: [anthropic]
    only_chat: true
    model: '^claude-[a-z]+-([5-9]|4-[7-9])'
    traits: {drop_params: [temperature, top_p, top_k]}

  - model: '^gemini'
    traits: {images: true, audio: true}
  # History without a thought signature draws a 400 (openai/codex#7519).
  - provider: [google]
    model: '^gemini-[3-9]'
    traits: {thought_signatures: true}

  - model: '^deepseek-(chat|reasoner|r1|v[23]|v4-pro)'
    traits: {images: false, audio: false, files: false}
  - model: '^deepseek-flash'
    traits: {images: true}
  - provider: [deepseek]
    traits:
      limit_field: max_tokens  # the other field is silently ignored
      json_schema: false
      forced_tool_choice: false
      multiple_choices: false
      reasoning_content: require

  - model: '^(smollm|gemma-?2|(meta-)?llama-?(2|3(\.[13])?([-:]|$))|mixtral|mistral-7b|qwq|gpt-oss)'
    traits: {images: false, audio: false, files: false}
  - model: '(llava|vision|pixtral|[-.\d]vl\b|^llama-?4)'
    traits: {images: true}

  - provider: [openrouter]
    traits: {limit_field: max_tokens}
  - provider: [vllm]
    traits: {single_system_message: true}
  # 4,096 is the window below 24 GiB of video memory; longer prompts are cut without an error.
  - provider: [ollama]
    traits: {limit_field: max_tokens, context_window: 4096, truncates_silently: true, multiple_choices: false}
