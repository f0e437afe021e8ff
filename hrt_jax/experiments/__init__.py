"""What the commands do. Each module joins the packages below it."""
