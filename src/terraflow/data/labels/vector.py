"""Labels as polygons, lines or points."""

from dataclasses import dataclass
from pathlib import Path

import geopandas as gpd
import numpy as np
import pandas as pd
import shapely
from odc.geo.geobox import GeoBox
from rasterio.features import rasterize

from terraflow.data.labels.base import Labels, Legend
from terraflow.data.labels.classes import label_column, label_values, years_of
from terraflow.data.shapes import name_of, read_shapes, shapes_under
from terraflow.errors import UserError
from terraflow.fingerprint import digest
from terraflow.settings import Settings


@dataclass(frozen=True, eq=False, kw_only=True)
class VectorLabels(Labels):
    shapes: gpd.GeoSeries
    codes: np.ndarray
    skipped: int
    stratified: bool = False  # by `terraflow sample`

    def read(self, grid: GeoBox) -> np.ndarray:
        """A polygon labels the pixels whose centres it holds. A pixel that two classes claim has no label."""
        positions, shapes = shapes_under(self.shapes, grid)
        if not positions.size:
            return np.full(grid.shape.yx, np.nan)
        parts, owners = shapely.get_parts(shapes, return_index=True)
        codes = self.codes[positions][owners]
        ascending = [(parts[index].__geo_interface__, codes[index]) for index in np.argsort(codes)]
        highest, lowest = (
            rasterize(order, grid.shape.yx, np.nan, transform=grid.affine, dtype="float64")
            for order in (ascending, ascending[::-1])
        )
        return np.where(highest == lowest, highest, np.nan)

    def version(self) -> object:
        rows = pd.DataFrame({"shape": shapely.to_wkb(self.shapes.to_numpy()), "code": self.codes})
        return digest(np.sort(pd.util.hash_pandas_object(rows, index=False, categorize=False))), str(self.shapes.crs)

    def remarks(self, grid: GeoBox) -> list[str]:
        positions, shapes = shapes_under(self.shapes, grid)
        areas, pixel = shapely.area(shapes), abs(grid.affine.determinant)
        first, second = shapely.STRtree(shapes).query(shapes, "intersects")
        rivals = self.codes[positions[first]] < self.codes[positions[second]]
        shared = shapely.area(shapely.intersection(shapes[first[rivals]], shapes[second[rivals]]))
        counts = {
            "rows have no shape or no class, and are left out": self.skipped,
            "polygons are smaller than a pixel, and may label none": int(((areas > 0) & (areas < pixel)).sum()),
            "pairs of polygons of different classes overlap; what they share has no label": int((shared > pixel).sum()),
        }
        return [f"{self.path}: {count:,} {text}." for text, count in counts.items() if count]


def from_shapes(source: Path | pd.DataFrame, column: str | None, settings: Settings, measures: bool) -> list[Labels]:
    """One for each year, if there is a column of them."""
    frame, path = read_shapes(source, settings.labels, settings.table.decimal), name_of(source)
    attributes = [name for name in frame.columns if name != frame.geometry.name]
    codes, legend = label_values(frame, label_column(attributes, column, path), settings, measures, path)
    return by_year(frame, codes, legend, path)


def by_year(frame: gpd.GeoDataFrame, codes: np.ndarray, legend: Legend, path: Path) -> list[Labels]:
    usable = ~np.isnan(codes) & ~frame.is_empty.to_numpy()
    if not usable.any():
        raise UserError(f"{path} has no shape with a class. Fill in its labels, or check --label-column.")
    frame, codes, skipped = frame[usable], codes[usable], int((~usable).sum())
    stratified = any(
        str(name).casefold() == "design" and str(cells.iloc[0]).startswith("sample-") for name, cells in frame.items()
    )
    years, found = years_of(frame, path), list[Labels]()
    for year in np.unique(years).tolist():
        shapes = frame.geometry[years == year].reset_index(drop=True)
        grid, own = _covering_grid(shapes), codes[years == year]
        found.append(
            VectorLabels(
                path=path,
                grid=grid,
                legend=legend,
                year=year or None,
                shapes=shapes,
                codes=own,
                skipped=skipped,
                stratified=stratified,
            )
        )
    return found


def _covering_grid(shapes: gpd.GeoSeries) -> GeoBox:
    west, south, east, north = shapes.total_bounds
    rim = 1e-5 if shapes.crs.is_geographic else 1
    return GeoBox.from_bbox(
        (west - rim, south - rim, east + rim, north + rim), shapes.crs, shape=(512, 512), tight=True
    )
