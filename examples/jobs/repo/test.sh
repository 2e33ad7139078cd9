said=$(sh greet.sh Ann)
if [ "$said" != "Hello, Ann" ]; then
  echo "expected 'Hello, Ann', got '$said'"
  exit 1
fi
echo passed
