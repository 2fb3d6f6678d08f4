"""Token sources: the local engine, a subprocess, and HTTP upstreams."""
