"""The same pixels, saved in each of the ways that people have them. Each way returns what to give as DATA."""

import shutil
from dataclasses import dataclass
from datetime import date, timedelta

import numpy as np
import pandas as pd
import xarray as xr
from affine import Affine
from pyproj import CRS

from tests.scenes import NORTH, WEST, write

BANDS, POLARISATIONS, RADAR_DAY = ("B04", "B08"), ("VV", "VH"), "2021-05-20"


@dataclass
class Pixels:
    days: list
    optical: np.ndarray  # date, band, row, column
    classes: np.ndarray  # SCL: date, row, column
    radar: np.ndarray
    random: np.random.Generator

    @property
    def dated(self):
        """Day, image and SCL, in a random order."""
        return [(self.days[step], self.optical[step], self.classes[step]) for step in self.shuffled(len(self.days))]

    def shuffled(self, count):
        return self.random.permutation(count).tolist()


def draw(seed):
    random = np.random.default_rng(seed)
    height, width = random.integers(33, 60, 2)
    days = [date(2021, 5, 1) + timedelta(int(day)) for day in np.sort(random.choice(60, 3, replace=False))]
    truth = np.kron(random.integers(2, size=(4, 4)), np.ones((16, 16), int))[:height, :width]
    optical = 1000 + np.array([600, -500])[:, None, None] * truth + random.normal(0, 50, (3, 2, height, width))
    optical[0, :, :5] = 0
    classes = np.where(random.random((3, height, width)) < 0.2, 9, 4).astype("uint8")
    radar = (-15 + 5 * truth + random.normal(0, 1, (2, height, width))).astype("float32")
    return Pixels(days, optical.astype("uint16"), classes, radar, random)


def radar(folder, pixels):
    write(folder / f"S1GRD/{RADAR_DAY}.tif", pixels.radar, bands=POLARISATIONS)
    return folder


def masks(folder, pixels):
    for day, _, classes in pixels.dated:
        write(folder / f"SCL/{day}.tif", classes)
    return radar(folder, pixels)


def clean(folder, pixels, convert=lambda image: image, **profile):
    for day, image, _ in pixels.dated:
        write(folder / f"S2L2A/{day}.tif", convert(image), bands=BANDS, **profile)
    return masks(folder, pixels)


def with_offset(image):
    return np.where(image > 0, image + 1000, 0).astype("uint16")


def shuffled_bands(folder, pixels):
    for day, image, classes in pixels.dated:
        order = pixels.shuffled(3)
        names = np.array([pixels.random.choice(["b4", "red", "B04"]), pixels.random.choice(["B8", "NIR"]), "scl"])
        write(folder / f"s2_l2a_{day:%Y%m%d}.tif", np.stack([*image, classes])[order], bands=names[order].tolist())
    write(folder / f"S1GRD/{RADAR_DAY}.tif", pixels.radar[::-1], bands=("vh", "vv"))
    return folder


def jp2_per_band(folder, pixels):
    for day, image, _ in pixels.dated:
        for band, plane in zip(("red", "nir"), image, strict=True):
            write(folder / f"S2L2A/{day}/{band}.jp2", plane)
    return masks(folder, pixels)


def vrt(folder, pixels):
    for day, image, _ in pixels.dated:
        parts = ""
        for number, (band, plane) in enumerate(zip(BANDS, image, strict=True), start=1):
            write(folder / f"S2L2A/{day}_part{number}.tif", plane, bands=[band])
            parts += (
                f'<VRTRasterBand dataType="UInt16" band="{number}"><Description>{band}</Description><SimpleSource>'
                f'<SourceFilename relativeToVRT="1">{day}_part{number}.tif</SourceFilename></SimpleSource>'
                "</VRTRasterBand>"
            )
        (folder / f"S2L2A/{day}.vrt").write_text(
            f'<VRTDataset rasterXSize="{image.shape[2]}" rasterYSize="{image.shape[1]}"><SRS>EPSG:32633</SRS>'
            f"<GeoTransform>{WEST},10,0,{NORTH},0,-10</GeoTransform>{parts}</VRTDataset>"
        )
    return masks(folder, pixels)


def safe(folder, pixels):
    """One product of each kind: an old baseline, a new one, and a new one without its metadata."""
    for number, (day, image, classes) in enumerate(pixels.dated):
        time = f"{day:%Y%m%d}T100031"
        root = folder / f"S2A_MSIL2A_{time}_N{'0500' if number else '0300'}_R122_T33TWM_20230101T000000.SAFE"
        images = root / "GRANULE/L2A_T33TWM/IMG_DATA"
        for band, plane in zip(BANDS, with_offset(image) if number else image, strict=True):
            write(images / f"R10m/T33TWM_{time}_{band}_10m.jp2", plane)
        write(images / f"R20m/T33TWM_{time}_B04_20m.jp2", image[0, ::2, ::2] + 77, metres=20)
        write(images / f"R10m/T33TWM_{time}_SCL_10m.jp2", classes)
        write(images / f"R10m/T33TWM_{time}_AOT_10m.jp2", image[0])
        offsets = "".join(f'<BOA_ADD_OFFSET band_id="{band}">-1000</BOA_ADD_OFFSET>' for band in range(13)) * number
        if number < 2:
            (root / "MTD_MSIL2A.xml").write_text(
                f"<n><BOA_ADD_OFFSET_VALUES_LIST>{offsets}</BOA_ADD_OFFSET_VALUES_LIST></n>"
            )
    return radar(folder, pixels)


def zipped_safe(folder, pixels):
    for product in list(safe(folder, pixels).glob("*.SAFE")):
        shutil.make_archive(str(product.with_suffix("")), "zip", folder, product.name)
        shutil.rmtree(product)
    return folder


def dates_in_band_names(folder, pixels):
    planes = [
        (f"{day:%Y%m%d}T100031_{day:%Y%m%d}T100500_T33TWM_{band}", plane)
        for day, image, classes in pixels.dated
        for band, plane in zip(("B4", "B8", "SCL", "MSK_CLDPRB"), [*image, classes, classes], strict=True)
    ]
    names, planes = zip(*(planes[index] for index in pixels.shuffled(len(planes))), strict=True)
    write(folder / "S2L2A_export.tif", np.stack(planes), bands=names)
    return radar(folder, pixels)


def dates_in_a_side_file(folder, pixels):
    days, images, _ = zip(*pixels.dated, strict=True)
    for index, band in enumerate(BANDS):
        write(folder / f"S2L2A/{band}.tif", np.stack(images)[:, index])
    (folder / "S2L2A/timeline.csv").write_text("date\n" + "\n".join(f"{day:%d %b %Y}" for day in days))
    return masks(folder, pixels)


def dates_in_the_scene_file(folder, pixels):
    write(folder / "export.tif", np.concatenate(pixels.optical.swapaxes(0, 1)))
    days = ", ".join(map(str, pixels.days))
    (folder / "scene.yaml").write_text(f"S2L2A: {{files: export.tif, dates: [{days}], order: band, bands: [B4, B8]}}")
    return masks(folder, pixels)


def cube(pixels, time="time"):
    height, width = pixels.radar.shape[1:]
    planes = {"B04": pixels.optical[:, 0], "B08": pixels.optical[:, 1], "SCL": pixels.classes}
    centres = {"y": NORTH - 5.0 - 10 * np.arange(height), "x": WEST + 5.0 + 10 * np.arange(width)}
    crs = {"spatial_ref": xr.Variable((), 0, {"crs_wkt": CRS(32633).to_wkt()})}
    variables = {name: ((time, "y", "x"), values) for name, values in planes.items()}
    return xr.Dataset(variables, {time: pd.to_datetime(pixels.days), **centres, **crs}).isel({time: pixels.shuffled(3)})


def radar_cube(pixels):
    coordinates = {
        "band": list(POLARISATIONS),
        "time": pd.Timestamp(RADAR_DAY),
        **cube(pixels).drop_dims("time").coords,
    }
    return xr.DataArray(pixels.radar, coordinates, ("band", "y", "x"))


def netcdf(folder, pixels):
    """Packed, with rows from the bottom up."""
    folder.mkdir()
    bottom_up = cube(pixels, "timestamp").sortby("y")
    for band in BANDS:
        bottom_up[band].attrs = {"scale_factor": 1e-4, "_FillValue": 0}
    bottom_up.to_netcdf(folder / "S2_L2A_2021-05-01_2021-06-30.nc")
    radar_cube(pixels).to_netcdf(folder / "S1GRD.nc")
    return folder


def zarr(folder, pixels):
    """With the bands on an axis, and the axes in another order."""
    optical = cube(pixels, "t").to_dataarray("bands").transpose("x", "t", "y", "bands")
    optical.assign_coords(bands=optical.bands.astype(object)).to_dataset(name="S2L2A").to_zarr(
        folder / "cube.zarr", consolidated=False
    )
    return radar(folder, pixels)


def xarray_by_modality(_, pixels):
    return {"S2L2A": cube(pixels, "date").chunk(date=1), "S1GRD": radar_cube(pixels)}


def xarray_by_bands(_, pixels):
    named = radar_cube(pixels).expand_dims("time").to_dataset("band").rename(time="radar_time", VV="vv", VH="vh")
    return cube(pixels).rename(B04="red", B08="nir", SCL="scl").merge(named, compat="override")


def tiles(folder, pixels):
    for day, image, classes in pixels.dated:
        seam = int(pixels.random.integers(10, 25))
        for name, left, right in (("a", 0, seam + 4), ("b", seam, None)):
            planes = np.stack([*image, classes])[..., left:right]
            write(folder / f"S2L2A/{name}_{day}.tif", planes, west=WEST + 10 * left, bands=(*BANDS, "SCL"))
    return radar(folder, pixels)


def orbits(folder, pixels):
    for day, image, _ in pixels.dated:
        seen = pixels.random.random(image.shape[1:]) < 0.5
        write(folder / f"S2L2A/{day}T100000.tif", image * seen, bands=BANDS)
        write(folder / f"S2L2A/{day}T101000.tif", np.where(seen & (image > 0), 777, image), bands=BANDS)
    return masks(folder, pixels)


def orbits_without_times(folder, pixels):
    for day, image, classes in pixels.dated:
        for orbit, planes in {"R022": [*(image + 5000), 0 * classes + 9], "R122": [*image, classes]}.items():
            for band, plane in zip((*BANDS, "SCL"), planes, strict=True):
                write(folder / f"export_2024-01-15/S2L2A/{day}/{orbit}_{band}.tif", plane)
    return radar(folder, pixels)


def stackstac(_, pixels):
    """Coordinates of corners, and a scale that was applied and kept."""
    optical = cube(pixels)
    corners = (optical[list(BANDS)].to_dataarray("band") / 10_000).assign_coords(x=optical.x - 5, y=optical.y + 5)
    corners.attrs = {"transform": Affine(10, 0, WEST, 0, -10, NORTH), "scale_factor": 1e-4}
    return {"S2L2A": corners, "SCL": optical["SCL"], "S1GRD": radar_cube(pixels)}


def rioxarray(_, pixels):
    numbered = radar_cube(pixels).assign_coords(band=[1, 2]).assign_attrs(long_name=("Sigma0_VV_db", "Sigma0_VH_db"))
    return {"S2L2A": cube(pixels), "S1GRD": numbered.sel(band=[2, 1])}


def bottom_up(folder, pixels):
    transform = Affine(10, 0, WEST, 0, 10, NORTH - 10 * pixels.radar.shape[1])
    return clean(folder, pixels, lambda image: image[:, ::-1], transform=transform)


def fractions(folder, pixels):
    clean(folder, pixels, lambda image: np.where(image > 0, image / 10_000, np.nan).astype("float32"))
    write(folder / f"S1GRD/{RADAR_DAY}.tif", 10 ** (pixels.radar / 10), bands=POLARISATIONS)
    (folder / "scene.yaml").write_text("S1GRD: {backscatter: power}")
    return folder


def tagged_offset(folder, pixels):
    return clean(folder, pixels, with_offset, scaling=(1e-4, -0.1))


def offset_tagged_but_gone(folder, pixels):
    return clean(folder, pixels, scaling=(1e-4, -0.1))


def clouded_date(folder, pixels):
    write(folder / "S2L2A/2021-04-02.tif", pixels.optical[1] + 6000, bands=BANDS)
    write(folder / "SCL/2021-04-02.tif", 0 * pixels.classes[0] + 9)
    return clean(folder, pixels)


WAYS = [
    shuffled_bands, jp2_per_band, vrt, safe, zipped_safe, dates_in_band_names, dates_in_a_side_file,
    dates_in_the_scene_file, netcdf, zarr, xarray_by_modality, xarray_by_bands, tiles, orbits, bottom_up, fractions,
    orbits_without_times, stackstac, rioxarray, tagged_offset, offset_tagged_but_gone, clouded_date,
]  # fmt: skip
