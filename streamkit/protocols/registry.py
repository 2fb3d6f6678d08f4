"""The protocols that an endpoint's TOML can name."""

BUILT_IN_PROTOCOLS = {
    "chat": "streamkit.protocols.chat.serving:ChatCompletions",
    "responses": "streamkit.protocols.responses.serving:Responses",
    "responses_input_tokens": "streamkit.protocols.responses.serving:ResponsesInputTokens",
    "completions": "streamkit.protocols.completions.serving:Completions",
    "messages": "streamkit.protocols.messages.serving:Messages",
    "messages_count_tokens": "streamkit.protocols.messages.serving:MessagesCountTokens",
    "ollama_chat": "streamkit.protocols.ollama.serving:OllamaChat",
    "ollama_generate": "streamkit.protocols.ollama.serving:OllamaGenerate",
    "ollama_tags": "streamkit.protocols.ollama.listing:OllamaTags",
    "ollama_show": "streamkit.protocols.ollama.listing:OllamaShow",
    "ollama_ps": "streamkit.protocols.ollama.listing:OllamaPs",
    "ollama_version": "streamkit.protocols.ollama.listing:OllamaVersion",
    "models": "streamkit.protocols.listing:ModelListing",
    "embeddings": "streamkit.protocols.embeddings.openai:Embeddings",
    "ollama_embed": "streamkit.protocols.embeddings.ollama:OllamaEmbed",
    "ollama_embeddings": "streamkit.protocols.embeddings.ollama:OllamaEmbeddings",
}
