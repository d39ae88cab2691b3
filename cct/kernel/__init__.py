"""The compiled test loop. Importing anything here imports Numba."""
