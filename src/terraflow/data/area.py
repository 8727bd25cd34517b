"""Polygons that a map is confined to."""

from dataclasses import dataclass
from pathlib import Path

import geopandas as gpd
import numpy as np
import shapely
from odc.geo.geobox import GeoBox
from odc.geo.geom import Geometry
from rasterio.features import rasterize

from terraflow.data.grid import densified
from terraflow.data.shapes import name_of, read_shapes
from terraflow.errors import UserError
from terraflow.fingerprint import digest


@dataclass(frozen=True, eq=False)
class Area:
    shapes: gpd.GeoSeries

    @classmethod
    def of(cls, outline: Geometry) -> "Area":
        assert outline.crs
        return cls(gpd.GeoSeries([outline.geom], crs=outline.crs.proj))

    def inside(self, grid: GeoBox) -> np.ndarray:
        """The pixels that the polygons touch."""
        if not len(shapes := self._under(grid)):
            return np.zeros(grid.shape.yx, bool)
        return np.asarray(rasterize(shapes, grid.shape.yx, transform=grid.affine, all_touched=True, dtype="uint8") > 0)

    def bounds_on(self, grid: GeoBox) -> Geometry | None:
        """The rectangle around what lies on the grid."""
        parts = shapely.intersection(shapely.make_valid(self._under(grid)), grid.extent.geom)
        parts = parts[shapely.area(parts) > 0]
        return Geometry(shapely.box(*shapely.total_bounds(parts)), grid.crs) if len(parts) else None

    def _under(self, grid: GeoBox) -> np.ndarray:
        """Cut to size before they are projected, as a continent fits no UTM zone."""
        assert grid.crs
        bounds = densified(grid.pad(2).extent).to_crs(self.shapes.crs).boundingbox
        parts = self.shapes.iloc[self.shapes.sindex.query(shapely.box(*bounds))].clip_by_rect(*bounds)
        # With enough corners for long edges to bend.
        return np.asarray(
            parts[~parts.is_empty].segmentize(max(bounds.span_x, bounds.span_y) / 64).to_crs(grid.crs.proj)
        )

    def version(self) -> object:
        return digest(shapely.get_coordinates(self.shapes.to_numpy())), str(self.shapes.crs)


def open_area(source: Path | gpd.GeoDataFrame) -> Area:
    shapes = read_shapes(source).geometry
    if (polygons := shapes[shapely.area(shapes.to_numpy()) > 0]).empty:
        raise UserError(f"{name_of(source)} has no polygon. Give --area a vector file with the outline to map.")
    return Area(polygons.reset_index(drop=True))
