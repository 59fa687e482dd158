"""The dictionary form of each transform. Keyword arguments go to the array form."""

from collections.abc import Hashable, Mapping
from typing import Any, ClassVar

from monai.config import KeysCollection
from monai.transforms import InvertibleTransform, MapTransform, Transform

from .chain import PreprocessScan, PreprocessSubject
from .correct_bias import CorrectBias
from .denoise import Denoise
from .register_affine import RegisterAffine
from .resample import ResampleToTemplate
from .strip_skull import StripSkull
from .zscore import ZScore


class _EachKey(MapTransform):
    array_form: ClassVar[type[Transform]]

    def __init__(self, keys: KeysCollection, *, allow_missing_keys: bool = False, **settings: Any) -> None:
        super().__init__(keys, allow_missing_keys)
        self.transform: Any = self.array_form(**settings)

    def __call__(self, data: Mapping[Hashable, Any]) -> dict[Hashable, Any]:
        return {**data, **{key: self.transform(data[key]) for key in self.key_iterator(data)}}


class _InvertibleEachKey(_EachKey, InvertibleTransform):
    def inverse(self, data: Mapping[Hashable, Any]) -> dict[Hashable, Any]:
        return {**data, **{key: self.transform.inverse(data[key]) for key in self.key_iterator(data)}}


class Denoised(_EachKey):
    """`Denoise` on each of `keys`."""

    array_form = Denoise


class CorrectBiasd(_EachKey):
    """`CorrectBias` on each of `keys`."""

    array_form = CorrectBias


class StripSkulld(_EachKey):
    """`StripSkull` on each of `keys`."""

    array_form = StripSkull


class RegisterAffined(_InvertibleEachKey):
    """`RegisterAffine` on each of `keys`.

    Args:
        source_key: fit this image alone and move all `keys` with it, as a mask or a lesion map needs.
    """

    array_form = RegisterAffine

    def __init__(
        self, keys: KeysCollection, *, source_key: Hashable | None = None, allow_missing_keys: bool = False
    ) -> None:
        super().__init__(keys, allow_missing_keys=allow_missing_keys)
        self.source_key = source_key

    def __call__(self, data: Mapping[Hashable, Any]) -> dict[Hashable, Any]:
        if self.source_key is None:
            return super().__call__(data)
        to_template = self.transform.estimate(data[self.source_key])
        return {
            **data,
            **{key: self.transform.move(data[key], to_template) for key in self.key_iterator(data)},
        }


class ResampleToTemplated(_InvertibleEachKey):
    """`ResampleToTemplate` on each of `keys`. A mask comes out as fractions."""

    array_form = ResampleToTemplate


class ZScored(_EachKey):
    """`ZScore` on each of `keys`."""

    array_form = ZScore


class PreprocessScand(_InvertibleEachKey):
    """`t1w_transform`'s whole chain on each of `keys`."""

    array_form = PreprocessScan


class PreprocessSubjectd(_InvertibleEachKey):
    """`t1w_subject_transform` on `keys`, which are one subject's visits."""

    array_form = PreprocessSubject

    def __call__(self, data: Mapping[Hashable, Any]) -> dict[Hashable, Any]:
        keys = list(self.key_iterator(data))
        return {**data, **dict(zip(keys, self.transform([data[key] for key in keys]), strict=True))}
