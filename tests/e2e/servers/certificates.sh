#!/bin/sh
# Makes NAME.pem and NAME.key for each kind of certificate that the tests of TLS need, in the current folder.
set -eu
key="-newkey ec -pkeyopt ec_paramgen_curve:prime256v1 -nodes"
here=subjectAltName=DNS:localhost

# NAME COMMON_NAME [OPTION]...
self_signed() {
  name=$1 subject=/CN=$2
  shift 2
  openssl req -x509 $key -keyout "$name.key" -out "$name.pem" -subj "$subject" -days 2 "$@"
}

# NAME EXTENSIONS OPTION...
by_ca() {
  name=$1
  printf '%b\n' "$2" >extensions
  shift 2
  : >index
  openssl req $key -keyout "$name.key" -out request -subj "/CN=$name"
  openssl ca -config ca.cnf -batch -notext -rand_serial -days 2 -extfile extensions -in request -out "$name.pem" "$@"
}
printf '%s\n' '[ca]' default_ca=own '[own]' database=index new_certs_dir=. default_md=sha256 policy=any serial=serial \
  '[any]' commonName=supplied >ca.cnf

self_signed own localhost -addext $here
self_signed twin localhost -addext $here
self_signed common-name localhost
self_signed other-common-name example.test
self_signed other-name localhost -addext subjectAltName=DNS:example.test
self_signed for-clients localhost -addext $here -addext extendedKeyUsage=clientAuth
as_ca="$here\nbasicConstraints=critical,CA:TRUE"
by_ca expired "$as_ca" -selfsign -keyfile expired.key -startdate 20200101000000Z -enddate 20200102000000Z
by_ca early "$as_ca" -selfsign -keyfile early.key -startdate 20990101000000Z -enddate 20990102000000Z

self_signed authority Company
company="-cert authority.pem -keyfile authority.key"
by_ca issued $here $company
by_ca issued-sibling $here $company
by_ca issued-other-name subjectAltName=DNS:example.test $company
by_ca issued-expired $here $company -startdate 20200101000000Z -enddate 20200102000000Z
by_ca issued-by-server $here -cert issued.pem -keyfile issued.key
