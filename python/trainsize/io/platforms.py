"""What column names declare: the measure in a column, the platform, and its control features."""

import re
from collections.abc import Iterable, Sequence
from typing import NamedTuple

from trainsize.io.sample_ids import split_words


class Measure(NamedTuple):
    """A quantity that a table may hold for each sample. `pattern` matches words of its name."""

    name: str
    kind: str | None
    pattern: str


LFQ = Measure("LFQ intensities", "intensities", r"(max)?lfq")
METHYLATED = Measure("methylated signals", None, r"(?<!un )meth(ylated)?|signal ?b")
UNMETHYLATED = Measure("unmethylated signals", None, r"un ?meth(ylated)?|signal ?a")
COUNTS = Measure("counts", "counts", r"(raw|read)?counts?|numreads|unstranded")
CYCLES = Measure("Ct values", None, r"(?<!delta )c(r?t|q)(?! (sd|conf|threshold))")
NORMALISED = Measure(
    "normalised values",
    None,
    r"normali[sz]ed|norm counts?|counts? (norm|tpm|[fr]pkm)|log\d*|vst|rlog|cpm|tmm",
)
UNKNOWN = Measure("values", None, r".*")
DETAIL = Measure(
    "details",
    None,
    r"detection|[pq] ?val(ue)?|call|flag|std(err|ev)|(avg )?nbeads|narrays|peptides?|ms ms|spectral"
    r"|coverage|identification|length|transcript ids?|reporter intensity count",
)
# In order of preference, for a sample that has several columns.
MEASURES = [
    LFQ,
    Measure("beta values", "proportions", r"avg beta|beta values?"),
    METHYLATED,
    UNMETHYLATED,
    COUNTS,
    Measure("corrected intensities", "intensities", r"intensity corrected"),
    Measure("intensities", "intensities", r"intensity"),
    Measure("signals", "intensities", r"signal"),
    Measure("quantities", "intensities", r"(pg|pep|eg|fg) (total)?quantity"),
    Measure("abundances", "intensities", r"ibaq|(pg|pep|eg|fg) (ms\d|log2)quantity"),
    Measure("TPM", None, r"tpm|scaled estimate"),
    Measure("FPKM", None, r"[fr]pkm"),
    CYCLES,
    NORMALISED,
    UNKNOWN,
    DETAIL,
]
SECONDARY_WORDS = {"unique", "total", "razor"}  # FragPipe's variants of each intensity


class Platform(NamedTuple):
    """A tool's table. The patterns match whole column names, as `normalize_name` gives them."""

    signature: Sequence[str] = ()  # each pattern matches some column
    kind: str | None = None
    feature_column: str | None = None  # preferred to the first column
    zero_is_undetected: bool = False


NANOSTRING = Platform(
    ["code ?class|class name", "code ?class|probe name"], "counts", "(probe |gene )?name"
)
QPCR = Platform([r"target name|detector( name)?|c(r?t|q)( values?)?"])
PLATFORMS = [
    Platform(["chr", "start", "end", "strand", "length"], "counts"),  # featureCounts
    Platform(  # DIA-NN and Spectronaut
        [
            r"protein group|n (proteotypic )?sequences|pg (protein ?(groups|accessions)|genes)",
            r"genes|protein (names|ids)|first protein description|pg \w+",
        ],
        "intensities",
        "(eg )?precursor ?id",
        zero_is_undetected=True,
    ),
    Platform(  # MaxQuant and FragPipe, whose columns name their measure
        [
            r"(majority )?protein ids?|proteins|reverse|(potential )?contaminant"
            r"|only identified by site"
        ],
        zero_is_undetected=True,
    ),
    Platform(  # Metabolon
        [r"biochemical( name)?|super pathway|comp id"],
        "intensities",
        "biochemical( name)?|chemical name",
    ),
    Platform(["snp", "counted", "alt"], "genotypes", "snp"),  # PLINK's .traw
    NANOSTRING,
    QPCR,
]

MASS_SPECTROMETRY_RUN = re.compile(r".*\.(mzml|wiff2?|htrms)|.*[/\\].*\.(raw|d|dia)", re.I)
FEATURE_ANNOTATION = re.compile(
    r"((gene|hugo|probe|transcript|entrez|ensembl|protein) ?)*"
    r"(chr|chromosome|start|end|strand|length|description|symbol|name|title|(bio)?type|id|gi)?"
    r"|n (proteotypic )?sequences|proteotypic|precursor charge|pg \w+|c m|pos"
    r"|(comp|chemical) id|pathway sortorder|ri|mass|pubchem|chemspider|cas|kegg|code ?class"
)
CONTROL_FLAG_COLUMN = re.compile(r"reverse|decoy|(potential )?contaminant|only identified by site")
CONTROL_CLASS_COLUMN = re.compile(r"(code|probe|feature|control)? ?(class|type)( name)?")
CONTROL_CLASS = re.compile(
    r"(pos|neg)(itive|ative)?([ _]?(control|ctrl))?\d*|(hyb\w* )?control|ligation|spike.?in|binding"
    r"|purification",
    re.I,
)
EXPLICIT_CONTROL_CLASS = re.compile(r"((pos|neg|hyb)\w*\W*)?(control|ctrl)s?|spike.?in", re.I)
CONTROL_ID = re.compile(
    r"(CON|REV)__|contam_|(rev|REV|decoy|DECOY)_(sp|tr|contam)[|_]|(sp\|)?(Cont_[A-Z]\d|cRAP[-_\d])"
    r"|(POS|NEG)_[A-H](\([\d.]+\))?$"
)


def normalize_name(name: str) -> str:
    return " ".join(split_words(name))


def detect_platform(column_names: Iterable[str]) -> Platform:
    names = "\n".join(map(normalize_name, column_names))

    def has_signature(platform: Platform) -> bool:
        return all(re.search(rf"(?m)^({pattern})$", names) for pattern in platform.signature)

    return next(filter(has_signature, PLATFORMS), Platform())


def classify_measure(name: str, sample_id: str = "") -> Measure:
    """Return the measure that a column's name states, apart from the `sample_id` in it."""
    text = f" {normalize_name(name)} ".replace(f" {normalize_name(sample_id)} ", " ", 1)

    def is_stated(measure: Measure) -> bool:
        return re.search(rf"\b({measure.pattern})\b", text) is not None

    if is_stated(DETAIL) and "lfq intensity" not in text:
        return DETAIL
    measure = next(filter(is_stated, MEASURES), UNKNOWN)
    return NORMALISED if measure is COUNTS and is_stated(NORMALISED) else measure


def rank_measure(name: str, sample_id: str) -> float:
    is_secondary = SECONDARY_WORDS & set(split_words(name)) - set(split_words(sample_id))
    return MEASURES.index(classify_measure(name, sample_id)) + 0.5 * bool(is_secondary)


def find_common_measure(names: Sequence[str], sample_ids: Sequence[str]) -> Measure:
    """Return the measure that all `names` state. A word in only some is part of a sample's id."""
    measures = map(classify_measure, names, sample_ids, strict=True)
    first = next(measures, UNKNOWN)
    if all(measure is first for measure in measures):
        return first
    common_words = set.intersection(*(set(split_words(name)) for name in names))
    return classify_measure(" ".join(filter(common_words.__contains__, split_words(names[0]))))
