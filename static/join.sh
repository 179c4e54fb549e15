# Joins the styles into shard-lens.css and the scripts into shard-lens.js, in Trunk's staging folder or else in dist/.
set -eu
out=${TRUNK_STAGING_DIR:-dist}
cat static/styles/*.css >"$out/shard-lens.css"
{
    # The files share one scope. A page that loads the script twice runs it once.
    printf '(() => {\n"use strict";\nif (customElements.get("shard-lens")) return;\n'
    for name in modules engine element page; do printf '\n' && cat "static/script/$name.js"; done
    printf '})();\n'
} >"$out/shard-lens.js"
