"""The bundled plugins. Each checks for a method, never for a package, so look-alike objects work too."""
