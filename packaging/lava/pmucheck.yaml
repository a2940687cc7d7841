metadata:
  format: Lava-Test Test Definition 1.0
  name: pmucheck
  description: Tests the kernel's PMU drivers, with one result a row.
  os: [debian, ubuntu, fedora, centos, openembedded]
  scope: [functional]

params:
  # The program: on the image's PATH, or wherever an overlay unpacks the static tarball.
  PMUCHECK: pmucheck
  # Filters and options of `pmucheck run`, such as "ibs --require ibs".
  ARGUMENTS: ""

run:
  steps:
    - packaging/lava/run "$PMUCHECK" $ARGUMENTS
