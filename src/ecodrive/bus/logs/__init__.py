"""From fleet logs to energy analyses, a calibrated bus, a corridor and offline datasets."""
