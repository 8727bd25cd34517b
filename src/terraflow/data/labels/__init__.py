"""Labels from rasters and vectors, on any grid."""
