"""Drawing parameters, composing geometry and rendering."""
