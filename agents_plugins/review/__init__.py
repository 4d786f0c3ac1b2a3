"""The bundled reviewers: three ways to check coverage, and five roles for a language model."""
