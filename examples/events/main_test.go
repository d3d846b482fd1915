package main

func Example() {
	main()
	// Unordered output:
	// A request sees 1000 at version 5, and withdraws 800
	// A request sees 1000 at version 5, sees 200 at version 6, and is refused: insufficient funds
	// The stream holds 200 at version 6
	// The feed has +200 +200 +200 +200 +200 -800
}
