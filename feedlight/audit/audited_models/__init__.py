"""The models that an audit can examine: its ERM, stored predictions, or a Python callable."""
