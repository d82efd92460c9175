"""Development tools. The product itself never runs Python."""
