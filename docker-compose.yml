services:
  gateway:
    build: .
    restart: unless-stopped
    ports:
      - "127.0.0.1:8000:8000"
    environment:
      CARROT_API_KEY: ${CARROT_API_KEY:?set CARROT_API_KEY to a long random key}
      CARROT_DATABASE_URL: postgresql://carrot@postgres/carrot
      PGPASSWORD: &database-password ${POSTGRES_PASSWORD:-carrot}
      CARROT_VALKEY_URL: valkey://valkey:6379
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
    networks: [default, storage]
    depends_on:
      postgres: {condition: service_healthy}
      valkey: {condition: service_healthy}
    # Longer than the 30 seconds that open requests get to finish.
    stop_grace_period: 45s

  postgres:
    image: postgres:17
    restart: unless-stopped
    environment:
      POSTGRES_USER: carrot
      POSTGRES_PASSWORD: *database-password
    volumes:
      - postgres:/var/lib/postgresql/data
    networks: [storage]
    healthcheck:
      test: [CMD, pg_isready, --host=127.0.0.1, --username=carrot]
      interval: 3s
      retries: 20

  valkey:
    image: valkey/valkey:9
    restart: unless-stopped
    volumes:
      - valkey:/data
    networks: [storage]
    healthcheck:
      test: [CMD, valkey-cli, ping]
      interval: 3s
      retries: 20

networks:
  # Only the gateway reaches the databases.
  storage:
    internal: true

volumes:
  state:
  postgres:
  valkey:
