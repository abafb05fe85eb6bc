"""The only importer of htcondor2, and the only caller of the condor_* tools."""
