- id: berth-check
  name: berth check
  description: Check Kubernetes manifests offline. Name the sources in args.
  entry: berth check
  language: system
  # A changed file is often only part of a source, such as a chart or a CUE package.
  pass_filenames: false
  # A deleted file can break a source too, and so can one of any type that it reads.
  always_run: true
