"""The bundled agents. They use the public API only and are found by entry point, like any plugin."""
