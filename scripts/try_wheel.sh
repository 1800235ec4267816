#!/usr/bin/env bash
# Install the built wheel outside the checkout, and use each part that needs a file besides code.
# PYTHON chooses the Python that it is installed for.
set -euo pipefail
scratch=$(mktemp -d)
wakeful() { env -i HOME="$scratch" PATH=/usr/bin:/bin "$scratch/venv/bin/wakeful" "$@"; }
field() { "$scratch/venv/bin/python" -c "import json; print(json.load(open(0))['data']['$1'])"; }
browse() {
    curl --silent --show-error --fail --noproxy '*' --cookie jar --cookie-jar jar \
        --header "Accept: text/html" --header "Wakeful-Key: ${key:-none}" "$@"
}
trap 'wakeful host stop; rm -rf "$scratch"' EXIT

.venv/bin/python -m build --wheel --outdir "$scratch" >/dev/null
"${PYTHON:-.venv/bin/python}" -m venv "$scratch/venv"
"$scratch/venv/bin/pip" install --quiet "$scratch"/*.whl

cd "$scratch"
url=$(wakeful host start --port 0 --json | field url)
wakeful task add hello --script 'echo "Hello from the wheel"' >/dev/null
wakeful task run-now hello --wait

wakeful template use reminder --set text='Hello from a template' --set when='tomorrow 9am' >/dev/null
wakeful task run-now reminder --wait | grep 'Hello from a template'
test -f "$(wakeful task readme --json | field skill)/SKILL.md"

# The Task Center: each page that its home links to, with their styles, scripts and icons.
token=$(wakeful status --json | field home)/token
key=$(browse --header "Origin: $url" --data-urlencode "token@$token" "$url/sign-in" |
    grep -Eo '[0-9a-f]{64}')
browse "$url/" >pages.html
grep -q 'Hello from the wheel' pages.html
pages=$(grep -Eo '<a [^>]*href="/[a-z/]*"' pages.html | grep -Eo '/[a-z/]*' | sort -u)
for path in $pages; do browse "$url$path" >>pages.html; done
assets=$(grep -Eo '/static/[^"#]+' pages.html | sort -u)
for path in $assets; do browse "$url$path" >/dev/null; done
echo "The Task Center served $(wc -w <<<"$pages") pages and $(wc -w <<<"$assets") assets."
