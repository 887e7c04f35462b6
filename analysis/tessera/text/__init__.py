"""Between text and a language model's tokens, by the rules of docs/spec/formats.md."""
