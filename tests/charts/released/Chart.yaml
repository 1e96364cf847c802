apiVersion: v2
name: startline-scale-set
description: The objects that version 0.1.0 made for one release, for a test of the upgrade from it
version: 0.1.0
