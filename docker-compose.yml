services:
  gateway:
    build: .
    restart: unless-stopped
    ports:
      - "127.0.0.1:8000:8000"
    environment:
      CARROT_API_KEY: ${CARROT_API_KEY:?set CARROT_API_KEY to a long random key}
      # Passed on when set. Put the variables of other providers in .env.
      OPENAI_API_KEY:
      ANTHROPIC_API_KEY:
      GEMINI_API_KEY:
      DEEPSEEK_API_KEY:
      OPENROUTER_API_KEY:
    env_file:
      - path: .env
        required: false
    volumes:
      - type: bind
        source: ./carrot.yaml
        target: /etc/carrot/carrot.yaml
        read_only: true
        bind:
          create_host_path: false
      - state:/var/lib/carrot
    # Longer than the 30 seconds that open requests get to finish.
    stop_grace_period: 40s

volumes:
  state:
