"""The HTML page of the route report."""

from string import Template

PAGE_TEMPLATE = Template("""\
<!doctype html>
<html lang="en">
<head>
<meta charset="utf-8">
<meta name="viewport" content="width=device-width, initial-scale=1">
<title>Energy report: $name</title>
<style>
  body { font: 16px/1.5 system-ui, sans-serif; max-width: 50rem; margin: 2rem auto; padding: 0 1rem; color: #1c2321; }
  h2 { margin-top: 2rem; font-size: 1.2rem; }
  table { border-collapse: collapse; width: 100%; font-variant-numeric: tabular-nums; }
  th, td { text-align: left; vertical-align: top; padding: 0.25rem 0.6rem; border-bottom: 1px solid #dde3e0; }
  img { width: 100%; }
  .lead { background: #edf6f0; padding: 0.1rem 1rem; border-radius: 6px; }
  details { margin-top: 1rem; }
</style>
</head>
<body>
<h1>Energy report: $name</h1>

$headline
<p>All savings are simulated. The intervals cover the sampling error of $runs paired runs of seed $seed, and not the
model's error.</p>

<h2>Energy, time and comfort</h2>
$metrics

<h2>Agreement with the logs</h2>
$log_check

<h2>The first run</h2>
$run_figures

<h2>Where the saving arises</h2>
$segments

<h2>Assumptions</h2>
$assumptions
</body>
</html>
""")
