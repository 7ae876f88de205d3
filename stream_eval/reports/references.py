"""The works that methods paragraphs cite."""

from collections.abc import Sequence

REFERENCES = {
    "Bland and Altman, 1999": "Bland JM, Altman DG (1999). Measuring agreement in method comparison studies. "
    "Stat Methods Med Res 8(2), 135–160. doi:10.1177/096228029900800204",
    "Bland and Altman, 2007": "Bland JM, Altman DG (2007). Agreement between methods of measurement with "
    "multiple observations per individual. J Biopharm Stat 17(4), 571–582. doi:10.1080/10543400701329422",
    "Consumer Technology Association, 2018": "Consumer Technology Association (2018). Physical activity "
    "monitoring for heart rate. ANSI/CTA-2065.",
    "Lin, 1989": "Lin LI (1989). A concordance correlation coefficient to evaluate reproducibility. "
    "Biometrics 45(1), 255–268. doi:10.2307/2532051",
    "McGraw and Wong, 1996": "McGraw KO, Wong SP (1996). Forming inferences about some intraclass "
    "correlation coefficients. Psychol Methods 1(1), 30–46. doi:10.1037/1082-989X.1.1.30",
    "Lipponen and Tarvainen, 2019": "Lipponen JA, Tarvainen MP (2019). A robust algorithm for heart rate "
    "variability time series artefact correction using novel beat classification. J Med Eng Technol 43(3), "
    "173–181. doi:10.1080/03091902.2019.1640306",
    "van Lier et al., 2020": "van Lier HG, et al. (2020). A standardized validity assessment protocol for "
    "physiological signals from wearable technology: methodological underpinnings and an application to the "
    "E4 biosensor. Behav Res Methods 52(2), 607–629. doi:10.3758/s13428-019-01263-9",
    "Zou, 2013": "Zou GY (2013). Confidence interval estimation for the Bland–Altman limits of agreement "
    "with multiple observations per individual. Stat Methods Med Res 22(6), 630–642. "
    "doi:10.1177/0962280211402548",
}
"""The keys are the words by which the text cites each work."""


def cited_in(paragraphs: Sequence[str]) -> list[str]:
    return [entry for cited, entry in REFERENCES.items() if any(cited in each for each in paragraphs)]
