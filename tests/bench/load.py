"""Opens a new connection to URL ten times a second for seven seconds. Prints each request's start, end and success."""

import ssl
import sys
import time
import urllib.request
from concurrent.futures import ThreadPoolExecutor

CONTEXT = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
CONTEXT.check_hostname = False
CONTEXT.verify_mode = ssl.CERT_NONE


def request(url: str) -> tuple[float, float, int]:
    start = time.time()
    try:
        urllib.request.urlopen(url, timeout=10, context=CONTEXT).read()
    except OSError:
        return start, time.time(), 0
    return start, time.time(), 1


with ThreadPoolExecutor(70) as pool:
    requests = []
    for _ in range(70):
        requests.append(pool.submit(request, sys.argv[1]))
        time.sleep(0.1)
for done in requests:
    print(*done.result())
