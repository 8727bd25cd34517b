"""Which kind of data a file is, by its name."""

from pathlib import Path

GEOTIFF = (".tif", ".tiff")
RASTER_FILES = (*GEOTIFF, ".jp2", ".vrt")
CUBES = (".nc", ".nc4", ".zarr", ".zarr.zip")
ARCHIVES = (".zip", ".tar")
SHEETS = (".csv", ".tsv", ".txt")
PARQUET = (".parquet", ".geoparquet", ".pq")
WORKBOOKS = (".xlsx", ".xls", ".ods")
VECTORS = (".gpkg", ".shp", ".geojson", ".json", ".fgb", ".kml", ".zip")
YAML = (".yaml", ".yml")


def is_cube(path: Path) -> bool:
    return path.name.lower().endswith(CUBES)


def is_archive(path: Path) -> bool:
    return path.suffix.lower() in ARCHIVES and not is_cube(path) and path.is_file()


def is_table(source: object) -> bool:
    """A file of one, or a DataFrame."""
    if isinstance(source, Path):
        return source.suffix.lower() in (*SHEETS, *PARQUET, *WORKBOOKS) and not source.is_dir()
    return hasattr(type(source), "itertuples")


def is_xarray(source: object) -> bool:
    return hasattr(type(source), "isel")
