"""The one store of surfaces: an element in each small cell, which only evidence removes."""

from collections import deque
from typing import NamedTuple

import numpy as np

from dc_ros.geometry.points import transformed
from dc_ros.geometry.rigid import invert, rigid
from dc_ros.kernels import F, U, inline, kernel
from dc_ros.world.beams import BETWEEN, HIT, OCCLUDED, OUTSIDE, SEEN_THROUGH, SILENT, Beams, Spans, verdicts_of
from dc_ros.world.bodies import Bodies
from dc_ros.world.cells import cell_of, empty_keys, key_of, level_at, slot_of

TRAITS = np.dtype(
    [
        ("weight", F),  # of its place, against a new measurement's
        ("height", F),  # above the ground when it was last measured; 0 for the ground itself
        ("seen_s", F),  # when that was, and what the odometer read
        ("seen_m", F),
        ("colour", np.uint32),  # red, green and blue from the lowest byte, and their image's brightness; 0 for none
        ("strikes", np.uint16),  # the evidence against it since it was last hit
        ("camera", np.uint8),  # the one whose colour it is
        ("hits", np.uint8),  # the later sweeps that have hit it, up to CERTAIN
        ("provisional", np.bool_),  # it was a lone hit, and has not been hit again
        ("passed", np.bool_),  # beams have passed on either side of it since then
        ("brink", np.bool_),  # it is no surface, but a place where the ground is missing
        ("sighted", np.bool_),  # a camera made it, and no beam
    ],
    align=True,
)
# It takes two sweeps that see through it, three that miss what is provisional, or four seconds without any return.
GONE, FOR_SEEN_THROUGH, FOR_UNCONFIRMED, FOR_SILENCE_A_SECOND = 200, 100, 70, 50
CERTAIN = 3  # hits, after which even the smallest thing is no scrap of something that passed by
WITNESS_S = 0.5  # a sweep this old tells where the way was free
DROPPED, FINE, COARSE = range(3)  # the detail in which an element is kept. Coarse cells are twice the size
LEVELS = 6
RECENTRED_M = 204.8  # a whole number of the largest cells


class Elements(NamedTuple):
    places: np.ndarray  # float32 [n, 3]
    down_up: np.ndarray  # [n, 2]: how far the upright face that each lies on goes on
    traits: np.ndarray

    @staticmethod
    def at(places: np.ndarray, down_up: np.ndarray | None = None) -> "Elements":
        traits = np.zeros(len(places), TRAITS)
        traits["weight"] = 1
        return Elements(places, np.zeros((len(places), 2), F) if down_up is None else down_up, traits)

    def only(self, indices: np.ndarray) -> "Elements":
        return Elements(*(part.take(indices, axis=0) for part in self))


class Grain(NamedTuple):
    side_m: float  # of the cells within `finest_within_m` of the sensor. It doubles each time that the distance does
    finest_within_m: float
    averaging: bool  # over all of a cell's measurements. Without, it takes the newest, and follows the poses' drift


class _Witness(NamedTuple):
    time_s: float
    beams: Beams
    level_from_world: np.ndarray


class Surfaces:
    """Poses are world_from_level, of a level frame at the sensor."""

    def __init__(self, grain: Grain) -> None:
        self.elements, self._grain = Elements.at(np.empty((0, 3), F)), grain  # the newest first
        self.world_from_own = np.eye(4)  # it stays near the sensor, so that float32 holds the places anywhere
        self._witnesses: dict[str, deque[_Witness]] = {}

    def places_in(self, pose: np.ndarray) -> np.ndarray:
        return transformed(invert(pose) @ self.world_from_own, self.elements.places)

    def is_ground(self) -> np.ndarray:
        """As beams have found it."""
        return _is_ground(self.elements.traits, False)

    def is_floor(self) -> np.ndarray:
        """As beams or cameras have."""
        return _is_ground(self.elements.traits, True)

    def judge(self, sensor: str, time_s: float, beams: Beams, places: np.ndarray) -> None:
        """`places` are those of the elements, in the beams' frame."""
        verdicts = verdicts_of(beams, places, self.elements.down_up)
        votes = np.where(self.elements.traits["sighted"], np.uint8(OUTSIDE), verdicts)
        gone = Bodies.of(places, self.elements.down_up, votes).hold(places)
        earlier = self._witnesses.get(sensor)
        seconds = min(abs(time_s - earlier[-1].time_s), 1) if earlier else 0  # a dropout is no evidence
        _strike(self.elements.traits, verdicts, gone, round(FOR_SILENCE_A_SECOND * seconds))

    def novelty(
        self, sensor: str, time_s: float, beams: Beams, pose: np.ndarray, points: np.ndarray, spans: Spans
    ) -> tuple[Bodies, np.ndarray]:
        """What is moving, as it appears where the way was free; and which of the new returns may be dust."""
        witnesses, verdicts = self._witnesses.setdefault(sensor, deque()), np.full(len(points), OUTSIDE, np.uint8)
        while len(witnesses) > 1 and abs(time_s - witnesses[1].time_s) >= WITNESS_S:
            witnesses.popleft()
        if witnesses:
            _, earlier, level_from_world = witnesses[0]
            verdicts = verdicts_of(earlier, transformed(level_from_world @ pose, points), spans.down_up)
        witnesses.append(_Witness(time_s, beams, invert(pose)))
        return Bodies.of(points, spans.down_up, verdicts), spans.lone | (verdicts == SEEN_THROUGH)

    def add(self, new: Elements, pose: np.ndarray, details: tuple[np.ndarray, np.ndarray]) -> None:
        """`new` are in the pose's frame. `details` are for them and for the others, of which the refuted ones go."""
        old, origin = self.elements, self.world_from_own[:3, 3]
        if np.abs(pose[:3, 3] - origin).max() > RECENTRED_M:
            self.world_from_own = rigid(np.eye(3), np.round(pose[:3, 3] / RECENTRED_M) * RECENTRED_M)
            old = old._replace(places=old.places + (origin - self.world_from_own[:3, 3]).astype(F))
        pose = invert(self.world_from_own) @ pose
        new = new._replace(places=transformed(pose, new.places))
        self.elements = Elements(*_merged(new, old, details, pose[:3, 3].astype(F), self._grain))

    def insert(self, new: Elements, pose: np.ndarray) -> None:
        """As `add`, but they share their cells until the next sweep is added."""
        new = new._replace(places=transformed(invert(self.world_from_own) @ pose, new.places))
        joined = (np.concatenate(parts, dtype=parts[0].dtype) for parts in zip(new, self.elements, strict=True))
        self.elements = Elements(*joined)


@inline
def is_held(traits: np.ndarray, index: int) -> bool:
    return (not traits[index].provisional) & (traits[index].strikes < GONE)


@kernel
def _is_ground(traits: np.ndarray, sighted: bool) -> np.ndarray:
    chosen = np.empty(len(traits), np.bool_)
    for i in range(len(traits)):
        chosen[i] = (traits[i].height == 0) & (not traits[i].brink) & (traits[i].strikes < FOR_SEEN_THROUGH)
        chosen[i] &= sighted | (not traits[i].sighted)
    return chosen


@kernel
def _strike(traits: np.ndarray, verdicts: np.ndarray, gone: np.ndarray, for_silence: int) -> None:
    for i in range(len(traits)):
        own, said = traits[i], verdicts[i]
        if own.brink:
            continue
        if said == HIT:
            own.strikes, own.provisional, own.passed, own.hits = 0, False, False, min(own.hits + 1, CERTAIN)
        else:
            through = said == SEEN_THROUGH or (gone[i] and own.height > 0 and said != OCCLUDED)
            against = FOR_SEEN_THROUGH * through + for_silence * (said == SILENT)
            own.strikes += against + FOR_UNCONFIRMED * (own.provisional and not own.sighted)
            own.passed |= through or said == BETWEEN


@kernel
def _keys(elements: Elements, detail: np.ndarray, sensor: np.ndarray, grain: Grain) -> np.ndarray:
    places, keys = elements.places, np.empty(len(elements.places), np.int64)
    for i in range(len(keys)):
        x, y, z = places[i, 0], places[i, 1], places[i, 2]
        range_m = np.sqrt((x - sensor[0]) ** 2 + (y - sensor[1]) ** 2 + (z - sensor[2]) ** 2)
        level = level_at(range_m, grain.finest_within_m, LEVELS - 1) + (detail[i] == COARSE)
        own = elements.traits[i]
        kind = own.brink + own.sighted * (2 + (own.height > 0))  # no kind speaks for another
        keys[i] = key_of(cell_of(x, y, z, grain.side_m * (1 << level)), level + LEVELS * kind)
    return keys


@kernel
def _merged(new: Elements, old: Elements, details: tuple, sensor: np.ndarray, grain: Grain) -> tuple:
    """One a cell. The newest speaks for it, at the weighted mean of the places."""
    most = len(new.places) + len(old.places)
    places, down_up, traits = np.empty((most, 3), F), np.empty((most, 2), F), np.empty(most, new.traits.dtype)
    table, count = empty_keys(most), 0
    rows = np.empty(len(table), np.int32)
    for is_old, source in enumerate((new, old)):
        (source_places, source_down_up, source_traits), keys = source, _keys(source, details[is_old], sensor, grain)
        detail = details[is_old]
        for i in range(len(keys)):
            other = source_traits[i]
            if detail[i] == DROPPED or other.strikes >= GONE:
                continue
            slot = slot_of(table, keys[i])
            if not table[slot]:
                table[slot], rows[slot], traits[count] = keys[i], count, other
                for axis in range(3):
                    places[count, axis] = source_places[i, axis]
                down_up[count, 0], down_up[count, 1] = source_down_up[i, 0], source_down_up[i, 1]
                count += 1
                continue
            row = U(rows[slot])
            own, weight = traits[row], other.weight * (grain.averaging or not is_old)
            share = weight / (weight + own.weight)
            for axis in range(3):
                places[row, axis] += share * (source_places[i, axis] - places[row, axis])
            # One measurement's points in a cell share their errors, so they count once.
            own.weight = own.weight + weight if is_old else max(own.weight, weight)
            own.provisional, own.hits = own.provisional & other.provisional, max(own.hits, other.hits)
            if not own.colour:
                own.colour, own.camera = other.colour, other.camera
    return places[:count], down_up[:count], traits[:count]
