"""What the engines that speak SQL share, since they run the same statements."""
