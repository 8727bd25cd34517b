"""From folders, products, cubes and catalogues to scenes."""
