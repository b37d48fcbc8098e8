# For nfpm. The sources are in the stage that dist.sh makes.
name: leveret
version: ${VERSION}
version_schema: none
arch: ${ARCH}
section: net
maintainer: The Leveret project
description: |-
  Message broker for the clients of RabbitMQ and ActiveMQ
  It speaks AMQP 0-9-1, OpenWire and STOMP, and has a web console.
depends: [systemd | systemd-sysusers]
umask: 0o022
contents:
  - {src: leveret, dst: /usr/bin/leveret}
  - {src: leveret.conf, dst: /etc/leveret/leveret.conf, type: config}
  - {src: leveret.service, dst: /usr/lib/systemd/system/leveret.service}
  - {src: leveret.sysusers, dst: /usr/lib/sysusers.d/leveret.conf}
  - {src: leveret.bash, dst: /usr/share/bash-completion/completions/leveret}
  - {src: leveret.zsh, dst: /usr/share/zsh/vendor-completions/_leveret}
  - {src: leveret.fish, dst: /usr/share/fish/vendor_completions.d/leveret.fish}
scripts:
  postinstall: leveret.postinst
  preremove: leveret.prerm
  postremove: postrm
