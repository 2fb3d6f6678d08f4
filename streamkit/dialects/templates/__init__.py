"""The way in: a conversation becomes the prompt that its model was trained on."""
