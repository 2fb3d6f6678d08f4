"""The protocols that an endpoint's TOML can name."""

BUILT_IN_PROTOCOLS = {
    "chat": "streamkit.protocols.chat.serving:ChatCompletions",
    "models": "streamkit.protocols.listing:ModelListing",
    "embeddings": "streamkit.protocols.embeddings.openai:Embeddings",
    "ollama_embed": "streamkit.protocols.embeddings.ollama:OllamaEmbed",
    "ollama_embeddings": "streamkit.protocols.embeddings.ollama:OllamaEmbeddings",
}
