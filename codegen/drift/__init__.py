"""Reports how the site differs from the committed contract, and how much each difference matters."""
