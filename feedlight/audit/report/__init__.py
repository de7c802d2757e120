"""The HTML report and the console summary of an audit."""
