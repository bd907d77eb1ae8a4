description: An urban macrocell drop with equal links
extends: umi
channel: {kind: uma, equal_links: true}
