# A pool with a model of your own, an Azure deployment and a hosted model. See docs/configuration.md.
cost_weight: 0.5

aliases:
  our-old-model: auto

models:
  - name: local
    base_url: http://127.0.0.1:11434/v1
    upstream_model: llama3.1:8b
    like: Meta-Llama-3.1-8B-Instruct
    input_per_mtok: 0
    output_per_mtok: 0
    context_window: 8192          # start Ollama with OLLAMA_CONTEXT_LENGTH=8192

  - name: azure-sol
    base_url: https://YOUR-RESOURCE.openai.azure.com/openai/v1
    api_key_env: AZURE_OPENAI_API_KEY
    upstream_model: our-deployment
    known_as: gpt-6-sol           # for its price and capabilities
    tier: large

  - name: deepseek-flash
    base_url: https://api.deepseek.com/v1
    api_key_env: DEEPSEEK_API_KEY
    tier: medium
