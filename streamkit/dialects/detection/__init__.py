"""Works out from a chat template how its model spells reasoning and calls."""
