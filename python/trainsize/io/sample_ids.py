"""Match two lists of sample ids, which tools may have respelled or embedded in longer names."""

import re
import unicodedata
from collections import Counter
from collections.abc import Callable, Collection, Sequence

from trainsize.diagnostics import Diagnostic
from trainsize.errors import InputError, format_names

ALIGNMENT_SUFFIX = re.compile(
    r"([._-]?(Aligned|sortedByCoord|sorted|sort|out|dedup|markdup))*\.(bam|sam|cram)$", re.I
)
SAMPLE_ID_COLUMN = re.compile(r"(sample|patient|subject|case)s?[_. ]?(id|no|name)?", re.I)
ID_COLUMN = re.compile(rf"|(.*[_. ])?id|index|unnamed: 0|{SAMPLE_ID_COLUMN.pattern}", re.I)
WORD = re.compile(r"[^\W_]+\+*")  # CD4+ is not CD4
TOOL_PREFIX = re.compile(r"^(x(?=\d)|\[\d+\] )")  # from R's make.names; Spectronaut's run number
# Word boundaries without a separator: TCGA's -01A is a vial of -01, and STAR appends "Aligned".
IMPLICIT_BOUNDARY = re.compile(r"(tcga.\w\w.\w{4}.\d\d(?=[a-z])|\w(?=aligned\.))")

Rank = Callable[[str, str], float]  # of a name and the id in it; the lowest is preferred


def _strip_directory(name: str) -> str:
    return re.split(r"[/\\]", name)[-1] if ALIGNMENT_SUFFIX.search(name) else name


def _strip_extension(name: str) -> str:
    return re.sub(r"\.(bam|sam|cram)$", "", _strip_directory(name))


def _strip_alignment_suffix(name: str) -> str:
    return ALIGNMENT_SUFFIX.sub("", _strip_directory(name))


def _make_r_name(name: str) -> str:
    """Apply R's `make.names`."""
    name = _strip_alignment_suffix(name)
    return re.sub(r"[^\w.]", ".", name if re.match(r"[^\W\d_]|\.(?!\d)", name) else f"X{name}")


def _fold_r_name(name: str) -> str:
    return _make_r_name(unicodedata.normalize("NFKC", name)).casefold()


NORMALIZERS = [
    _strip_directory,
    _strip_extension,
    _strip_alignment_suffix,
    _make_r_name,
    _fold_r_name,
]


def match_ids(left: Sequence[str], right: Sequence[str]) -> dict[int, int]:
    """Map indices of `left` to indices of `right`, by whole ids or, if that pairs more, nested."""
    pairs = match_whole_ids(left, right)
    if len(pairs) >= min(len(left), len(right)):
        return pairs
    return max(pairs, match_nested_ids(left, right), key=len)


def match_whole_ids(left: Sequence[str], right: Sequence[str]) -> dict[int, int]:
    """Pair exact matches, then the matches under each normalizer that are one-to-one."""
    right_indices = {name: index for index, name in enumerate(right)}
    pairs = {index: right_indices[name] for index, name in enumerate(left) if name in right_indices}
    for normalize in NORMALIZERS:
        paired = set(pairs.values())
        if len(pairs) == len(left) or len(paired) == len(right_indices):
            break
        left_keys = _invert_unique({k: normalize(x) for k, x in enumerate(left) if k not in pairs})
        right_keys = _invert_unique(
            {k: normalize(x) for k, x in enumerate(right) if k not in paired}
        )
        pairs |= {left_keys[key]: right_keys[key] for key in left_keys.keys() & right_keys.keys()}
    return dict(sorted(pairs.items()))


def match_nested_ids(
    left: Sequence[str], right: Sequence[str], allow_numbers: bool = False, rank: Rank | None = None
) -> dict[int, int]:
    """Pair the ids of one side with the longer names that contain them, one-to-one.

    The pairs must cover most of the shorter side. A numeric id can occur in a name by chance, so it
    requires `allow_numbers`, and pairs that cover most of both sides. If several names of `left`
    contain one id, only those of the lowest `rank` count.
    """
    forward, left_count = find_contained_ids(left, right, allow_numbers), len(left)
    if rank and forward:
        ranks = {index: rank(left[index], right[forward[index]]) for index in forward}
        best_rank = min(ranks.values())
        if len(set(forward.values())) < len(forward):
            forward = {index: forward[index] for index in forward if ranks[index] == best_rank}
        unpaired = (name for index, name in enumerate(left) if index not in ranks)
        left_count = len(forward) + sum(rank(name, "") == best_rank for name in unpaired)
    pairs = max(
        {index: right_index for right_index, index in _keep_one_to_one(forward).items()},
        _keep_one_to_one(find_contained_ids(right, left, allow_numbers)),
        key=len,
    )
    numeric_count = sum(_is_number(left[i]) or _is_number(right[j]) for i, j in pairs.items())
    side_length = (max if numeric_count > len(pairs) / 2 else min)(left_count, len(right))
    return dict(sorted(pairs.items())) if len(pairs) >= max(2, side_length / 2) else {}


def find_contained_ids(
    names: Sequence[str], ids: Sequence[str], allow_numbers: bool
) -> dict[int, int]:
    """Map each name's index to that of the id that it contains as whole words: S10 has no S1."""
    id_indices = _invert_unique(
        {
            k: split_words(name)
            for k, name in enumerate(ids)
            if allow_numbers or not _is_number(name)
        }
    )
    lengths = sorted({len(words) for words in id_indices if words}, reverse=True)
    result = {}
    for index, words in enumerate(map(split_words, names)):
        for length in lengths:  # S1_b is a better match than S1
            runs = (words[start : start + length] for start in range(len(words) - length + 1))
            contained = {id_indices[run] for run in runs if run in id_indices}
            if len(contained) == 1:
                result[index] = next(iter(contained))
            if contained:
                break
    return result


def split_words(name: str) -> tuple[str, ...]:
    """Return the case-folded runs of letters and digits, without the affixes that tools add."""
    name = unicodedata.normalize("NFKC", name).casefold()
    name = ALIGNMENT_SUFFIX.sub("", name) if name.endswith("am") else name
    return tuple(WORD.findall(IMPLICIT_BOUNDARY.sub(r"\1-", TOOL_PREFIX.sub("", name))))


def check_unique_ids(ids: Sequence[str], source: str) -> None:
    if repeated := [name for name, count in Counter(ids).items() if count > 1]:
        raise InputError(
            f"The sample id {format_names(repeated)} is repeated in {source}. Give each sample a "
            "unique id, and name replicates with a group column."
        )


def note_unmatched(
    ids: Sequence[str], matched_indices: Collection[int], code: str
) -> list[Diagnostic]:
    """Return a note that lists the other ids, if there are any. Its one value is `count`."""
    unmatched = [name for index, name in enumerate(ids) if index not in matched_indices]
    return [Diagnostic.note(code, samples=unmatched, count=len(unmatched))] if unmatched else []


def make_row_numbers(count: int) -> list[str]:
    return [str(row + 1) for row in range(count)]


def is_row_numbers(cells: Sequence[str]) -> bool:
    return any(all(cell == str(k) for k, cell in enumerate(cells, start)) for start in (0, 1))


def _is_number(name: str) -> bool:
    return "".join(split_words(name)).isdecimal()


def _keep_one_to_one(contained: dict[int, int]) -> dict[int, int]:
    """Map each id that only one name contains to that name. Empty if most ids are in several."""
    unique = _invert_unique(contained)
    return unique if len(unique) > len(set(contained.values())) / 2 else {}


def _invert_unique[Key](keys: dict[int, Key]) -> dict[Key, int]:
    counts = Counter(keys.values())
    return {key: index for index, key in keys.items() if counts[key] == 1}
