"""Reading a server's metrics."""

import httpx
from prometheus_client.parser import text_string_to_metric_families


def scrape(url):
    """Each sample by its name, less `convpool_`, or by a tuple of that and its labels' values."""
    response = httpx.get(f"{url}/metrics", timeout=60, verify=False)  # Plain HTTP: spare it the certificates.
    samples = {}
    for family in text_string_to_metric_families(response.raise_for_status().text):
        for sample in family.samples:
            name = sample.name.removeprefix("convpool_")
            labels = [value for _, value in sorted(sample.labels.items())]
            samples[(name, *labels) if labels else name] = sample.value
    return samples
