apiVersion: v2
name: ostiary
description: An API gateway that offers internal skills to outside agents over A2A and MCP.
version: 0.3.0
# The first release in which a preStop hook can sleep without a program.
kubeVersion: '>=1.30.0-0'
