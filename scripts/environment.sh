# Sourced by the scripts here. `environment FOLDER EXTRAS PACKAGE...` makes a virtual environment with
# monkeyrun and those packages, at the versions in constraints.txt, and puts it first on PATH.
# It installs again only when something that it was made from has changed.
environment() {
  local folder=$1 extras=$2 stamp
  shift 2
  stamp=$({ pwd; echo "$extras $*"; cat pyproject.toml setup.py constraints.txt monkeyrun/nn/native/src/*; } | cksum)
  if [ "$(cat "$folder/stamp" 2>/dev/null)" != "$stamp" ] || ! ls monkeyrun/nn/native/*.so >/dev/null 2>&1; then
    echo "Installing into $folder ..." >&2
    "${PYTHON:-python3}" -m venv "$folder"
    local install=("$folder/bin/python" -m pip install --quiet --disable-pip-version-check -c constraints.txt)
    "${install[@]}" "$(grep '^torch==' constraints.txt)"  # first, so that nothing else chooses the build
    "${install[@]}" --editable ".$extras" "$@"
    echo "$stamp" > "$folder/stamp"
  fi
  export PATH="$PWD/$folder/bin:$PATH"
}
