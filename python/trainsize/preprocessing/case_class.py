"""Inference of the case class from the names of two classes.

A wrong answer silently swaps sensitivity with specificity and the cost of cases with that of
controls, so every rule abstains unless the names settle the question.
"""

import re
import unicodedata
from collections import Counter
from collections.abc import Sequence
from enum import Enum, auto

from trainsize.preprocessing.column_names import DISEASE_CODES, parse_words

CONTROL_WORDS = parse_words("""
    control ctrl cntrl cntl healthy normal benign sham mock vehicle placebo wt
    adjacent paracancer paracancerous paratumor paratumour peritumor peritumour peritumoral
    neurotypical euploid euthyroid naive dmso saline scramble scrambled parental alive living
    survivor survived censored ned kontrolle kontrol gesund controle controllo temoin sain sano
""")
# These also occur inside unrelated names, such as ConA, so they must be a label's only term.
CONTROL_ABBREVIATIONS = parse_words("hc hcs hv ndc ctr ctrls norm nml veh lean volunteer")
# CN is also a country and CTL a type of cell, so these need a case or a disease beside them.
AMBIGUOUS_ABBREVIATIONS = parse_words("cn cu nc nl nt nat ctl con cont adj nr ref reference")
DISEASE_ABBREVIATIONS = DISEASE_CODES | parse_words("""
    ad mci pd hd als ftd dlb ms ra oa ssc cd uc ibs ipf cad chd hf dcm dm ckd nash nafld asd mdd scz
    cll cml mds nsclc sclc pdac rcc npc escc oscc tnbc t
""")
# HD is a healthy donor or Huntington's disease, so these count only against a recognised case.
AMBIGUOUS_CONTROLS = parse_words("n h c co hd hs nd td nb donor baseline")
# As a label's only term, each of these names the case against any unrecognised label.
CASE_WORDS = parse_words("""
    case patient affected disease diseased sick ill tumor tumour tumoral cancer cancerous malignant
    malignancy lesion lesional infected infection inflamed exposed treated stimulated responder
    response responsive relapse relapsed recurrence recurrent recurred progression progressed
    progressor metastasis metastases metastatic dead death deceased died event mutant mutated
    mutation mut ko knockout knockdown symptomatic
""")
# The other label may be another disease, as in glioma against GBM, so these need a control.
DISEASE_WORDS = parse_words("""
    smoker smoking diabetes diabetic obese obesity asthma asthmatic dementia demented sepsis septic
    failure failing rejection injury injured stroke autism depression depressed schizophrenia lupus
    covid alzheimer parkinson crohn ibd sle copd hcc crc aml t1d t2d hiv tb resistant refractory
    treatment therapy met pdx polyp cyst methylated vaccinated ruptured complicated involved
    deleted deletion amplified amplification fusion
""")
DISEASE_SUFFIX = re.compile(
    r"(?!(stroma|diagnosis|prognosis)$)\w{2,}(oma|itis|osis|iasis|a?emia|pathy|plasia|plasm|plastic)"
)
FILLER_WORDS = parse_words("""
    tissue sample group subject individual participant person people cohort status class of the
    matched type s evidence history
""")
NEGATING_PREFIXES = parse_words("no not non never without sans")
NEGATING_SUFFIXES = parse_words("neg negative free absent")
NEGATIONS = NEGATING_PREFIXES | NEGATING_SUFFIXES | {"false", "none"}
AFFIRMATIONS = parse_words("yes true pos positive present with")
LEXICON = CONTROL_WORDS | CASE_WORDS | DISEASE_WORDS | FILLER_WORDS | NEGATIONS | AFFIRMATIONS

# (control, case), by the words in which two labels differ.
OPPOSITE_WORDS = {("low", "high"), ("lo", "hi"), ("n", "y"), ("f", "t"), ("n", "t"), ("n", "yes")}
INDICATOR_CODES = {("0", "1"), ("-1", "1"), ("class 0", "class 1")}
SYMBOLS = {
    r"\+/\+|(?i:wild[ _-]?type)": " wt ",
    r"-/-": " ko ",
    r"\+/-|-/\+": " het ",
    r"\+(ve\b)?(?![^\W\d_]{4})": " pos ",
    r"-ve\b|(?<!\s)-(?=$|[\s/)])|\s-$": " neg ",
}
WORD = re.compile(r"[A-Z]\d[A-Z]\b|[A-Z]+(?![a-z])\d*|[A-Z]?[a-z]+\d*|\d+|[^\W\d_a-zA-Z]+")
GLUED_CORE = re.compile(
    r"(.*?)(healthy|normal|control|ctrl|benign|adjacent|tumou?r|cancer)"
    r"(?!l(?:ed|er|ing)|i[sz]ed|it[yi]|igen)(.*)"
)
GLUED_SUFFIX = re.compile(r"(.+?)(negative|positive|neg|pos|free|wt|mut)")
GLUED_NEGATION = re.compile(r"(not|no|un|ab|sub|a)(.{4,})")
# Under such a column name, 1 or "yes" may mark the controls.
INVERTED_INDICATOR = re.compile(r"cens|cnsr|(survival|free)$")

# The coding of a pair that the names do not settle. Saved results depend on it.
FALLBACK_CONTROL = re.compile(
    r"\b(controls?|ctrl|ctl|hc|normals?|healthy|benign|sham|mock|vehicle|placebo|alive|living)\b"
    r"|wild ?-?type|\bwild\b|(\b|\d)wt\b|\+/\+"
)
FALLBACK_NEGATION = re.compile(
    r"\b(no|not|non\w*|never|without|free|absent|false|low|un\w+ed)\b|neg(ative)?\b|(?<!/)-(ve)?\)?$"
)


class Role(Enum):
    """What one label says of its class."""

    CONTROL = auto()
    CASE = auto()
    DISEASE = auto()
    ABBREVIATED_CONTROL = auto()
    AMBIGUOUS_CONTROL = auto()
    UNRECOGNISED = auto()


def infer_case_index(names: Sequence[str], column_name: object = None) -> int | None:
    """Return the index of the case in the two `names`, or None if they do not settle it."""
    first, second = names
    for index, (control, case) in enumerate([(second, first), (first, second)]):
        if _is_control_and_case(control, case):
            is_indicator = _is_indicator(control) or _is_indicator(case)
            return None if is_indicator and _may_flag_controls(column_name) else index
    return None


def rank_as_case(key: str) -> tuple[bool, bool, str]:
    """Return a sort key whose maximum is coded 1 when the case class is unknown."""
    text = key.replace("_", " ")
    return not FALLBACK_CONTROL.search(text), not FALLBACK_NEGATION.search(text), key


def is_status_label(label: str) -> bool:
    """Return whether `label` holds only words for case or control status, as "non-tumour" does."""
    terms = _get_terms(split_label(label))
    controls = CONTROL_WORDS | CONTROL_ABBREVIATIONS | AMBIGUOUS_ABBREVIATIONS
    words = set(terms) - {"donor"}
    return bool(words) and words <= controls | CASE_WORDS | NEGATIONS | AFFIRMATIONS


def split_label(label: str) -> list[str]:
    """Return the lower-case words of `label`, with glued words split and signs spelled out."""
    text = unicodedata.normalize("NFKD", label).replace("\u2212", "-").replace("\u2013", "-")
    text = "".join(letter for letter in text.strip() if not unicodedata.combining(letter))
    for pattern, word in SYMBOLS.items():
        text = re.sub(pattern, word, text)
    return [part for word in WORD.findall(text) for part in _split_glued(word.casefold())]


def _split_glued(word: str) -> list[str]:
    if not word or word in LEXICON:
        return [word] if word else []
    if word.removesuffix("s") in LEXICON:
        return [word.removesuffix("s")]
    if word.startswith("non"):
        return ["non", *_split_glued(word.removeprefix("non"))]
    if (match := GLUED_NEGATION.fullmatch(word)) and match[2] in LEXICON:
        return ["non", match[2]]
    if match := GLUED_CORE.fullmatch(word):
        prefix, core, suffix = match.groups()
        prefixes = ["non"] if prefix in ("un", "ab", "sub") else _split_glued(prefix)
        return [*prefixes, core, *_split_glued(suffix)]
    if word.startswith("normo"):
        return ["normal", word.removeprefix("normo")]
    if match := GLUED_SUFFIX.fullmatch(word):
        return [*_split_glued(match[1]), match[2]]
    return [word]


def _get_terms(words: Sequence[str]) -> list[str]:
    return [word for word in words if word not in FILLER_WORDS]


def _is_control_and_case(control: str, case: str) -> bool:
    """Return whether the names settle that `control` is the control and `case` the case."""
    if (control, case) in INDICATOR_CODES:
        return True
    control_words, case_words = _get_terms(split_label(control)), _get_terms(split_label(case))
    only_control = list((Counter(control_words) - Counter(case_words)).elements())
    only_case = list((Counter(case_words) - Counter(control_words)).elements())
    control_role = _classify_label(control_words, only_control)
    case_role = _classify_label(case_words, only_case)
    if case_role in (Role.CONTROL, Role.ABBREVIATED_CONTROL):
        return False
    if control_role is Role.CONTROL:
        return True
    if control_role is Role.ABBREVIATED_CONTROL and not DISEASE_ABBREVIATIONS.isdisjoint(only_case):
        return True
    if only_control and NEGATIONS.issuperset(only_control):
        return NEGATIONS.isdisjoint(only_case)
    if (only_control, only_case) == (["nr"], ["r"]):
        return True
    if (*only_control, *only_case) in OPPOSITE_WORDS and len(only_case) == 1:
        return len(only_case[0]) > 1 or len(case) == 1  # "type N" and "type T" are codes
    if control_role in (Role.ABBREVIATED_CONTROL, Role.AMBIGUOUS_CONTROL):
        return case_role in (Role.CASE, Role.DISEASE)
    return case_role is Role.CASE and control_role is Role.UNRECOGNISED


def _classify_label(words: list[str], distinctive_words: list[str]) -> Role:
    """Return the role of a label, whose `distinctive_words` the other label lacks."""
    if "like" in words:  # normal-like is a subtype of tumour
        return Role.UNRECOGNISED
    roles = [_classify_word(words, index) for index in range(len(words))]
    only_word = distinctive_words[0] if len(distinctive_words) == 1 else None
    is_bare_negation = bool(words) and NEGATIONS.issuperset(words)
    if Role.CONTROL in roles or only_word in CONTROL_ABBREVIATIONS or is_bare_negation:
        return Role.CONTROL
    if only_word in AMBIGUOUS_ABBREVIATIONS:
        return Role.ABBREVIATED_CONTROL
    if roles and all(role is Role.CASE for role in roles):
        return Role.CASE
    if Role.CASE in roles or Role.DISEASE in roles:
        return Role.DISEASE
    return Role.AMBIGUOUS_CONTROL if only_word in AMBIGUOUS_CONTROLS else Role.UNRECOGNISED


def _classify_word(words: list[str], index: int) -> Role:
    """Return the role of `words[index]`, inverted by each negation that applies to it."""
    word = words[index]
    # "non" binds to the next word alone, as in "non-small-cell cancer".
    is_preceded = not NEGATING_PREFIXES.isdisjoint(words[:index][-1:]) or (
        word not in CONTROL_WORDS and words[0] in ("no", "without")
    )
    is_followed = word not in CONTROL_WORDS and not NEGATING_SUFFIXES.isdisjoint(
        words[index + 1 : index + 2]
    )
    is_negated = is_preceded != is_followed
    if word in CONTROL_WORDS:
        return Role.CASE if is_negated else Role.CONTROL
    if word in CASE_WORDS:
        return Role.CONTROL if is_negated else Role.CASE
    if word in DISEASE_WORDS or DISEASE_SUFFIX.fullmatch(word):
        return Role.CONTROL if is_negated else Role.DISEASE
    return Role.UNRECOGNISED


def _is_indicator(label: str) -> bool:
    words = set(_get_terms(split_label(label)))
    return bool(words) and words <= {"0", "1", "y", "n", "yes", "no", "f", "true", "false"}


def _may_flag_controls(column_name: object) -> bool:
    """Return whether a column such as `is_healthy` may be true for the controls."""
    if not isinstance(column_name, str):
        return False
    words = _get_terms(split_label(column_name))
    if "vs" in words:  # 1 marks the first side of "t2d_vs_control"
        words = words[: words.index("vs")]
    roles = {_classify_word(words, index) for index in range(len(words))}
    names_only_controls = Role.CONTROL in roles and roles.isdisjoint({Role.CASE, Role.DISEASE})
    return names_only_controls or bool(INVERTED_INDICATOR.search(column_name.casefold()))
