"""The `[server]` table."""

from pydantic import Field, NonNegativeFloat, PositiveFloat, PositiveInt

from streamkit.pipelines.files import Table


class ServerSettings(Table):
    host: str = "127.0.0.1"
    port: int = Field(default=8000, ge=0, le=65535)
    api_keys_env: dict[str, str] = {}
    """Each caller's name, and the environment variable that holds their key."""
    allow_keyless: bool = False
    """Serve without keys beyond loopback."""
    cors_origins: list[str] = []
    max_body_bytes: PositiveInt = 32 * 2**20
    max_requests: PositiveInt = 4096
    """How many may be in progress at once."""
    keep_alive: NonNegativeFloat = 5
    """Seconds of silence after which a stream gets a keep-alive; 0 sends none."""
    client_timeout: PositiveFloat = 60
    """Seconds that a client may take to send its body, or go without reading."""
    drain_timeout: PositiveFloat = 30
