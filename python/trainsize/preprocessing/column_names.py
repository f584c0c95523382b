"""Infer what a column holds from the words in its name and in its levels.

Words only tell biology from technique. Whether a column matters is decided from the data.
"""

import re
from collections.abc import Sequence
from functools import cache

WORD = re.compile(r"[A-Z]+(?![a-z])\d*|[A-Z]?[a-z]+\d*|\d+")


def parse_words(text: str) -> frozenset[str]:
    return frozenset(text.split())


IDENTIFIER = parse_words("""
    id ids no nr num number code name barcode identifier index uuid ch1 ch2 of
""")
SUBJECT = parse_words("""
    patient patients pt pat pid subject subj donor individual indiv participant person volunteer
    case mouse animal family pair twin usubjid subjid patientid subjectid donorid caseid ptid
""")
SUBJECT_QUALIFIERS = IDENTIFIER | parse_words("""
    bcr submitter cases study unique source characteristics host
""")

BATCH = parse_words("batch batches plate flowcell operator technician lot")
# Technical only beside words of these three lists: a tumour's site or a study's arm is biology.
TECHNICAL = parse_words("""
    site study center centre cohort run lane chip slide sentrix lab laboratory hospital clinic
    institution institute dataset series platform scanner sequencer instrument machine kit tss tmt
    plex pool country city facility biobank freezer protocol chemistry reagent subarray cartridge
    injection acquisition rin dv200 pmi integrity depth reads libsize storage freeze thaw hemolysis
    haemolysis
""")
PROCESS = parse_words("""
    sequencing seq scan extraction prep processing processed hybridization hybridisation library
    collection collected sampling assay experiment analysis submission shipment
""")
TECHNICAL_QUALIFIERS = (IDENTIFIER | PROCESS) | parse_words("""
    rna dna ms array date day recruitment recruiting enrollment enrolment clinical source sample
    trial medical accession model characteristics set order position version total mapped read
    count cycles geo
""")
PROCESS_VARIABLES = parse_words("date day year month time order round method size")

BIOLOGICAL = parse_words("""
    age sex gender male female race ethnicity ethnic ancestry bmi weight height waist smoking smoker
    smoke pack alcohol diet menopause menopausal postmenopausal pregnancy gestational adult birth
    tissue organ biopsy anatomic anatomical body lobe laterality cell celltype cluster leiden
    louvain phase subtype histology histologic histological histotype morphology pathology
    pathologic pathological lobular ductal serous papillary squamous basal luminal mucinous
    grade stage tnm ajcc figo gleason npi ecog karnofsky nyha braak mmse apache sofa who node nodes
    nodal lymph invasion metastasis metastatic primary tumor tumour cancer lesion neoplasm
    malignant benign disease diagnosis diagnosed dx phenotype condition syndrome severity symptom
    symptoms infection infected viral hpv ebv hiv hbv hcv inflammation inflamed fibrosis cirrhosis
    diabetes diabetic t2d t1d obesity obese hypertension dementia sepsis asthma crohn ibd diarrhoea
    diarrhea dysentery comorbidity healthy normal control
    genotype strain mutation mutations mutated mutant mut wildtype variant allele fusion deletion
    amplification gain loss karyotype cytogenetic cytogenetics ploidy aneuploidy genome msi mmr tmb
    hrd cimp cin cms pam50 intclust claudin methylation signature purity cellularity blasts stromal
    immune infiltration necrosis proliferation molecular marker biomarker receptor hormone ihc
    er pr her2 ki67 esr1 tp53 p53 kras braf egfr idh idh1 mgmt brca1 brca2 alk mycn apoe pdl1 psa
    cea afp ldh crp hba1c glucose insulin cholesterol hdl ldl triglycerides creatinine albumin
    bilirubin haemoglobin hemoglobin platelets wbc neutrophils lymphocytes monocytes pressure
    treatment treated therapy chemotherapy radiotherapy radiation immunotherapy surgery debulking
    residual drug dose arm placebo medication antibiotics response responder remission pcr rcb
    recist sensitive resistant ic50 lnic50 survival relapse recurrence progression death dead vital
    prognosis prognostic risk outcome positive negative timepoint visit
    fev1 fvc dlco lvef sbp dbp systolic diastolic gfr alt ast ggt alp inr esr bnp troponin ferritin
    lactate urea tsh cortisol homa calprotectin ige igg cd4 cd8 ca125 amyloid tau lipid vitamin
    das28 sledai pasi meld mayo cdai updrs moca cdr adas edss alsfrs nihss gcs hamd madrs panss phq9
    pain frailty fatigue depression anxiety cognitive cognition disability toxicity complication
""")
# These name a measurement of the subject, unless a word beside them is technical.
MEASUREMENT = parse_words("score scale status class label level event amount titer months years")
QUALITY = parse_words("qc quality rna dna ms array scan mapping mapped alignment contamination")
ANATOMY = parse_words("""
    breast liver lung bone marrow brain cortex cerebellum hippocampus colon rectum ileum cecum
    caecum sigmoid duodenum jejunum stomach esophagus oesophagus intestine bowel gut pancreas kidney
    bladder prostate ovary uterus cervix endometrium testis skin muscle heart artery adipose fat
    spleen thyroid adrenal pleura peritoneum omentum tongue larynx pharynx tonsil oral nasal chest
    head neck trunk blood pbmc plasma serum csf urine saliva stool feces faeces placenta eye nerve
""")
# The Cancer Genome Atlas's and TARGET's abbreviations of diseases.
DISEASE_CODES = parse_words("""
    acc blca brca cesc chol coad dlbc esca gbm hnsc kich kirc kirp laml lgg lihc luad lusc meso ov
    paad pcpg prad read sarc skcm stad tgct thca thym ucec ucs uvm aml nbl wt
""")
LEVEL_QUALIFIERS = parse_words("""
    tcga target left right upper lower proximal distal terminal ascending descending transverse
    soft whole peripheral wall cavity tract gland distant local regional adjacent solid other and of
    non not type high low mid medium intermediate mild moderate severe early late pos neg
""")
MEDICAL_SUFFIX = re.compile(
    r"\w{3,}(oma|itis|osis|emia|pathy|plasia|cytes?|blasts?|[ia]nib|umab|imab|platin|taxel|taxane)"
)
NEUTRAL_LEVELS = parse_words("other and of non not type")
# An accession; an author and a year; an institution or an instrument.
TECHNICAL_LEVEL = re.compile(
    r"(gse|gpl|gds|[sed]rp|prj[a-z]{2}|phs|pxd|mtbls|egas|e[-._]?[a-z]{4}[-._]?)\d{3,}.*"
    r"|[a-z]{2,}[ _.]?(et[ _.]?al\.?)?[ _.]?\(?(19|20)\d\d\)?([ _.]?[a-z])?"
    r"|.*\b(hospital|university|clinic|institute|cent(er|re)|hiseq|novaseq|nextseq|miseq).*"
)

CLINICAL = parse_words("""
    batch plate flowcell patient subject donor individual participant case age sex gender male
    female race ethnicity bmi weight height smoking smoker rin dv200 pmi survival os dfs pfs rfs
    dss pfi dmfs followup follow fu futime fustat time month months day days week weeks year
    years yrs date duration event status censored censor censoring relapse recurrence dead vital
    outcome response stage grade gleason size diameter nodes purity cellularity npi prognostic
    ecog karnofsky tmb burden chemotherapy radiotherapy therapy treatment dose site study center
    centre cohort hospital lane row rownum index order unnamed serial id replicate visit
    timepoint depth reads libsize count score
""")
CLINICAL_QUALIFIERS = TECHNICAL_QUALIFIERS | parse_words("""
    at to in since from up last first initial overall free disease specific progression death
    diagnosis dx onset surgery tumor tumour cancer neoplasm histologic histological pathologic
    pathological ajcc lymph examined positive nottingham mutation integrity quality tmt
    lib pack body mass hormone radio mm cm kg post mortem interval value group is efs sequence
""")
ENDPOINT = parse_words("""
    os dss bcss dfs pfs rfs pfi dmfs drfs survival surv vital death died dead deceased
    followup follow fup futime fustat censored censor censoring censorship cens cnsr
""")
# Without a unit of time, these are gene symbols or baseline variables.
AMBIGUOUS_ENDPOINT = parse_words("""
    efs css mfs dfi ttp ttr tte fu relapse recurrence progression contact
""")
EVENT = parse_words("event relapse relapsed recurrence recurred progression progressed")
ENDPOINT_UNITS = parse_words("time month months mo day days week weeks year years yrs event")
FOLLOW_UP = (ENDPOINT | AMBIGUOUS_ENDPOINT | ENDPOINT_UNITS) | parse_words("""
    status t e d m y ind indicator flag to in of from by at up last overall free disease specific
    cancer distant metastasis interval duration length cause ch1
""")
JOINED_ENDPOINT = re.compile(r"(os|dss|[dper]fs|dmfs|surv|fu)(time|months|days|years|status|event)")
TIME_SPAN = re.compile(r"(age|days|months|years|time) (at|to|since|from) .*|.* (days|months|years)")
TNM_STAGE = re.compile(r"[cpy]{0,2}[tnm]( \d)+")


def split_words(name: object) -> list[str]:
    """Split `ageAtDiagnosis` or `OS_MONTHS`. Digits stay with their word, as in the gene BMI1."""
    return list(map(str.casefold, WORD.findall(str(name))))


def is_subject_name(name: object) -> bool:
    words = _segment_words(name)
    return bool(words & SUBJECT) and words <= SUBJECT | SUBJECT_QUALIFIERS


def is_identifier_name(name: object) -> bool:
    """Return whether `name` ends as `tumor_id` and `tissue_donor` do."""
    return not (SUBJECT | {"id", "identifier", "uuid", "barcode"}).isdisjoint(
        split_words(name)[-1:]
    )


def is_technical_name(name: object) -> bool:
    """Return whether `name` describes how, where or when the samples were processed."""
    words = _segment_words(name)
    if words & BATCH or words >= {"tissue", "source", "site"} or words == {"flow", "cell"}:
        return True
    is_process = bool(words & PROCESS and words & PROCESS_VARIABLES)
    vocabulary = TECHNICAL | TECHNICAL_QUALIFIERS | PROCESS_VARIABLES
    return (is_process or bool(words & TECHNICAL)) and words <= vocabulary


def has_batch_word(name: object) -> bool:
    """Return whether `name` is technical whatever the column's levels say."""
    return not BATCH.isdisjoint(_segment_words(name))


def is_biological_name(name: object) -> bool:
    words, stems = split_words(name), _segment_words(name)
    is_subject = "".join(words).startswith("cellline")  # its samples are replicates
    return not (is_subject or is_technical_name(name)) and (
        any(map(_is_biological_word, {*words, *stems}))
        or (bool(stems & MEASUREMENT) and stems.isdisjoint(TECHNICAL | PROCESS | QUALITY))
        or is_event_name(name)
        or is_follow_up_name(name)
        or bool(TNM_STAGE.fullmatch(" ".join(words)))
    )


def is_biological_level(level: str) -> bool:
    """Return whether every word of `level` is biological: `WT` is, and `WT Sanger` is not."""
    words = {word for word in split_words(level) if not word.isdigit()} - NEUTRAL_LEVELS
    return bool(words) and all(
        _is_biological_word(word) or word in DISEASE_CODES or word in LEVEL_QUALIFIERS
        for word in words
    )


def is_technical_level(level: str) -> bool:
    """Return whether `level` is an accession, a publication, an institution or a numbered run."""
    first_word = re.match(r"[a-z]*", level.casefold())
    return bool(TECHNICAL_LEVEL.fullmatch(level.casefold())) or (
        first_word is not None and level != first_word[0] and is_technical_name(first_word[0])
    )


def is_follow_up_name(name: object) -> bool:
    """Return whether `name` is that of a survival time or its event, such as `DFS_MONTHS`."""
    return _is_follow_up(split_words(name))


def is_event_name(name: object) -> bool:
    return not (ENDPOINT | EVENT).isdisjoint(split_words(name))


def is_clinical_name(name: object) -> bool:
    """Return whether most words of a feature's `name` are clinical: not `survival motor neuron`."""
    words = split_words(name)
    if _is_follow_up(words):
        return True
    if CLINICAL.isdisjoint(words):
        return False
    known_count = sum(word in CLINICAL or word in CLINICAL_QUALIFIERS for word in words)
    is_time_span = bool(TIME_SPAN.fullmatch(" ".join(words)))
    return known_count > len(words) / 2 or is_time_span or "batch" in words


def _is_follow_up(words: Sequence[str]) -> bool:
    if JOINED_ENDPOINT.fullmatch("".join(words)):
        return True
    if not FOLLOW_UP.issuperset(words):
        return False
    has_unit = not ENDPOINT_UNITS.isdisjoint(words)
    return not ENDPOINT.isdisjoint(words) or (has_unit and not AMBIGUOUS_ENDPOINT.isdisjoint(words))


def _is_biological_word(word: str) -> bool:
    return word in BIOLOGICAL or word in ANATOMY or bool(MEDICAL_SUFFIX.fullmatch(word))


def _segment_words(name: object) -> set[str]:
    """Return the words of `name` without numbering, with `SITEID` and `seqbatch2` split too."""
    stems = (
        word.rstrip("0123456789") if _segment(word) is None else word for word in split_words(name)
    )
    return {part for stem in stems for part in _segment(stem) or [stem]} - {""}


@cache
def _segment(word: str) -> tuple[str, ...] | None:
    """Split `word` into known words, longest first, or return None if that is impossible."""
    if word in _get_vocabulary():
        return (word,)
    for end in range(len(word) - 2, 2, -1):
        if word[:end] in _get_vocabulary() and (rest := _segment(word[end:])):
            return word[:end], *rest
    return None


@cache
def _get_vocabulary() -> frozenset[str]:
    technical = BATCH | TECHNICAL | TECHNICAL_QUALIFIERS | PROCESS_VARIABLES
    return technical | SUBJECT | SUBJECT_QUALIFIERS | BIOLOGICAL | ANATOMY | {"type", "status"}
