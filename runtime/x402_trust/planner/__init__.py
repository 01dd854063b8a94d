"""Plans and makes purchases for a list of URLs: scores at the lowest price, and watches."""
