name: Test

on:
  push:
    branches: [main]
  pull_request:

permissions:
  contents: read

jobs:
  test:
    runs-on: ubuntu-latest
    timeout-minutes: 20
    strategy:
      fail-fast: false
      matrix:
        node: ['20', 'latest']
    env:
      # The tests start the official RabbitMQ image themselves, and fail if they cannot.
      RABBITMQ_RUNTIME: container
    steps:
      - uses: actions/checkout@v5
      - uses: actions/setup-node@v5
        with:
          node-version: ${{ matrix.node }}
          cache: npm
      - name: Install Python's pika, which the tests compare with
        run: sudo apt-get update -qq && sudo apt-get install -y -qq python3-pika
      - run: npm ci && npm test
