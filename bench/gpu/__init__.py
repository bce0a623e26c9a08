"""What `scripts/gpu-check` packs, and the stages that then run where the GPU is."""
